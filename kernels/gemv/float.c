/* The GEMV kernel for f32 activations. */
#include "kernels/gemv/float_pass.h"

/* How many of a pass's rows of w are decoded side by side. */
enum { ROWS_ABREAST = VECTOR_REGISTERS == 16 ? 1 : LANES == 16 ? 4 : 2 };

INLINE vf a_at(lq_type weights, const cursor *at, int i, int half, int v) {
    const int64_t col = at->offset * batches_in_step(weights) + half * BATCH + v * LANES;
    return f32_load(at->a[i] + bytes_of(LQ_F32, col));
}

/* With one row of a, it is cheapest to apply w's scales to the sum of a step. */
INLINE vf add_step(gemv_pass pass, decoder *state, const cursor *at, int r, vf total) {
    const uint8_t *source = at->w[r] + at->offset;
    vf sum = total;
    UNROLLED_FOR (int half = 0; half < batches_in_step(pass.weights); half++) {
        const shorts batch = read_batch(pass.weights, state, source, half);
        UNROLLED_FOR (int v = 0; v < 4; v++) {
            const vf w = weights_at(pass.weights, state, batch, source, v);
            const vf a = a_at(pass.weights, at, 0, half, v);
            if (pass.is_scaled && half == 0 && v == 0)
                sum = w * a;
            else
                sum = f32_fma(w, a, sum);
        }
    }
    if (pass.is_scaled) sum = f32_fma(sum, scales_at(pass.weights, at, r), total);
    return computed_now(sum);
}

/* With more rows, it is cheaper to scale the weights. The rows of w from `first` on share each load
 * of a. */
INLINE void add_steps_abreast(gemv_pass pass, decoder *state, const cursor *at, int first,
                              vf sums[][PASS_A_ROWS]) {
    const int end = first + ROWS_ABREAST;
    vf scales[GEMV_W_ROWS];
    UNROLLED_FOR (int r = first; r < end; r++) {
        if (pass.is_scaled) scales[r] = scales_at(pass.weights, at, r);
    }
    UNROLLED_FOR (int half = 0; half < batches_in_step(pass.weights); half++) {
        shorts batches[GEMV_W_ROWS];
        UNROLLED_FOR (int r = first; r < end; r++)
            batches[r] = read_batch(pass.weights, state, at->w[r] + at->offset, half);
        UNROLLED_FOR (int v = 0; v < 4; v++) {
            UNROLLED_FOR (int r = first; r < end; r++) {
                vf w = weights_at(pass.weights, state, batches[r], at->w[r] + at->offset, v);
                if (pass.is_scaled) w *= scales[r];
                UNROLLED_FOR (int i = 0; i < pass.a_rows; i++)
                    sums[r][i] =
                        computed_now(f32_fma(w, a_at(pass.weights, at, i, half, v), sums[r][i]));
            }
        }
    }
    forget_loads();
}

INLINE void add_steps(gemv_pass pass, decoder *state, const cursor *at, vf sums[][PASS_A_ROWS]) {
    UNROLLED_FOR (int r = 0; r < pass.rows; r++) {
        if (pass.a_rows == 1)
            sums[r][0] = add_step(pass, state, at, r, sums[r][0]);
        else if (r % ROWS_ABREAST == 0)
            add_steps_abreast(pass, state, at, r, sums);
    }
}

INLINE void multiply_pass(const lq_gemv_call *call, gemv_pass pass) {
    multiply_float_pass(call, pass, add_steps);
}

INLINE void multiply_if(const lq_gemv_call *call, lq_type weights) {
    if (call->weights != weights) return;
    if (format_of(weights).bits == 4 || call->scales)
        multiply_passes(call, multiply_pass, weights, true);
    else
        multiply_passes(call, multiply_pass, weights, false);
}

static void multiply(const lq_gemv_call *call) {
    multiply_if(call, LQ_E4M3);
    multiply_if(call, LQ_E5M2);
    multiply_if(call, LQ_HIF8);
    multiply_if(call, LQ_INT8);
    multiply_if(call, LQ_E2M1);
    multiply_if(call, LQ_INT4);
}

static lq_gemv_form form_for(lq_type weights) {
    lq_gemv_form form = {{.step = step_of(weights)}, sizeof(float), GEMV_FLOAT_RUN};
    for (int i = 0; i < form.order.step; i++) {
        const int byte = byte_at(weights, i % BATCH / LANES, i % LANES);
        form.order.columns[i] = (uint8_t)(byte * batches_in_step(weights) + i / BATCH);
    }
    return form;
}

static void scale_runs(const uint8_t *from, uint8_t *to, int64_t cols, const float *scales,
                       const uint16_t *block_of) {
    for (int64_t col = 0; col < cols; col += BATCH) {
        const vf scale =
            f32_by_parts(BATCH / GEMV_FLOAT_RUN, scales, block_of + col / GEMV_FLOAT_RUN);
        UNROLLED_FOR (int v = 0; v < 4; v++) {
            const int64_t offset = bytes_of(LQ_F32, col + v * LANES);
            f32_store(to + offset, f32_load(from + offset) * scale);
        }
    }
}

const lq_gemv_kernel LQ_DESCRIPTORS = {
    .name = "gemv_f32_" LQ_TIER,
    .a_type = LQ_F32,
    .most_rows = LANES > 4 ? MOST_GEMV_A_ROWS : 4,
    .form_for = form_for,
    .multiply = multiply,
    .scale_runs = scale_runs,
};
