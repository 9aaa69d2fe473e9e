/* Few rows of f32 times a strip of weights, which are decoded in registers. */
#include "kernels/matrix/float_passes.h"

INLINE vf a_at(lq_type codec, const cursor *at, int i, int half, int v) {
    return f32_load(at->a[i] +
                    (at->offset * batches_in_step(codec) + half * BATCH + v * LANES) * WORD);
}

/* With one row of a, the sum of a step is scaled. */
INLINE vf add_step(pass_kind kind, decoder *state, const cursor *at, int r, vf total) {
    const uint8_t *source = at->w[r] + at->offset;
    vf sum = total;
    UNROLLED for (int half = 0; half < batches_in_step(kind.codec); half++) {
        const shorts batch = read_batch(kind.codec, state, source, half);
        UNROLLED for (int v = 0; v < 4; v++) {
            const vf weights = weights_at(kind.codec, state, batch, source, v);
            if (kind.scaled && half == 0 && v == 0)
                sum = weights * a_at(kind.codec, at, 0, half, v);
            else
                sum = f32_fma(weights, a_at(kind.codec, at, 0, half, v), sum);
        }
    }
    if (kind.scaled) sum = f32_fma(sum, scales_at(kind.codec, at, r), total);
    return computed_now(sum);
}

/* With more, the weights are. ROWS_ABREAST rows of w, from `first` on, share each load of a. */
INLINE void add_steps_abreast(pass_kind kind, decoder *state, const cursor *at, int first,
                              int a_rows, vf sums[][MOST_A_ROWS]) {
    const int end = first + ROWS_ABREAST;
    vf scales[STRIP_ROWS];
    UNROLLED for (int r = first; r < end; r++) {
        if (kind.scaled) scales[r] = scales_at(kind.codec, at, r);
    }
    UNROLLED for (int half = 0; half < batches_in_step(kind.codec); half++) {
        shorts batches[STRIP_ROWS];
        UNROLLED for (int r = first; r < end; r++) batches[r] =
            read_batch(kind.codec, state, at->w[r] + at->offset, half);
        UNROLLED for (int v = 0; v < 4; v++) {
            UNROLLED for (int r = first; r < end; r++) {
                vf weights = weights_at(kind.codec, state, batches[r], at->w[r] + at->offset, v);
                if (kind.scaled) weights *= scales[r];
                UNROLLED for (int i = 0; i < a_rows; i++) sums[r][i] =
                    computed_now(f32_fma(weights, a_at(kind.codec, at, i, half, v), sums[r][i]));
            }
        }
    }
    forget_loads();
}

INLINE void add_steps(pass_kind kind, strip_pass pass, decoder *state, const cursor *at,
                      vf sums[][MOST_A_ROWS]) {
    UNROLLED for (int r = 0; r < pass.rows; r++) {
        if (pass.a_rows == 1)
            sums[r][0] = add_step(kind, state, at, r, sums[r][0]);
        else if (r % ROWS_ABREAST == 0)
            add_steps_abreast(kind, state, at, r, pass.a_rows, sums);
    }
}

INLINE void multiply_bytes(const lq_strip *strip, lq_type codec) {
    if (strip->w_scales.rows)
        multiply_passes(strip, (pass_kind){codec, true});
    else
        multiply_passes(strip, (pass_kind){codec, false});
}

static void multiply_strip(const lq_strip *strip) {
    switch (strip->codec) {
    case LQ_E4M3: multiply_bytes(strip, LQ_E4M3); break;
    case LQ_E5M2: multiply_bytes(strip, LQ_E5M2); break;
    case LQ_HIF8: multiply_bytes(strip, LQ_HIF8); break;
    case LQ_INT8: multiply_bytes(strip, LQ_INT8); break;
    case LQ_E2M1: multiply_passes(strip, (pass_kind){LQ_E2M1, true}); break;
    default: multiply_passes(strip, (pass_kind){LQ_INT4, true}); break;
    }
}

static lq_order order_of(lq_type codec) {
    lq_order order = {.step = step_of(codec)};
    for (int i = 0; i < order.step; i++)
        order.columns[i] =
            (uint8_t)(byte_at(codec, i % BATCH / LANES, i % LANES) * batches_in_step(codec) +
                      i / BATCH);
    return order;
}

static void scale_runs(const uint8_t *from, uint8_t *to, int64_t cols, const float *scales,
                       const uint16_t *block_of) {
    for (int64_t col = 0; col < cols; col += BATCH) {
        const vf scale = step_scales(LQ_INT8, scales, block_of + col / FLOAT_RUN);
        UNROLLED for (int v = 0; v < 4; v++) {
            const int64_t offset = (col + v * LANES) * WORD;
            f32_store(to + offset, f32_load(from + offset) * scale);
        }
    }
}

const lq_strip_kernels LQ_KERNELS = {order_of, scale_runs, multiply_strip};
