/* Few rows of bf16 times a strip of weights, with AVX512-BF16. Every format but int8 is looked up
 * as bf16, and vdpbf16ps multiplies pairs of those exactly, which saves widening them. It flushes
 * subnormals, so the values of a must be 0 or at least LEAST_BF16_A. */
#include "kernels/matrix/float_passes.h"

INLINE int vectors_in_step(lq_type codec) { return 2 * batches_in_step(codec); }

INLINE void read_step(lq_type codec, decoder *state, const uint8_t *source, vi *weights) {
    if (format_of(codec).bits == 8) {
        const shorts batch = read_batch(codec, state, source, 0);
        weights[0] = batch.v[0];
        weights[1] = batch.v[1];
        return;
    }
    /* The look-up reads five bits, so the 16 values stand in the table twice. */
    const vi table = _mm512_broadcast_i64x4(load_half(base_values(codec)));
    UNROLLED for (int v = 0; v < 4; v++) weights[v] =
        _mm512_permutexvar_epi16(u16_shift_right(vi_load(source), 4 * v), table);
}

static lq_order order_of(lq_type codec) {
    enum { VALUES = 2 * LANES };
    lq_order order = {.step = step_of(codec)};
    for (int i = 0; i < order.step; i++) {
        const int v = i / VALUES, place = i % VALUES;
        order.columns[i] =
            (uint8_t)(format_of(codec).bits == 4 ? 4 * place + v
                                                 : place / 8 * 16 + v * 8 + place % 8);
    }
    return order;
}

INLINE void add_step(lq_type codec, decoder *state, const cursor *at, int r, int a_rows, vf *sums) {
    const int64_t col = at->offset * batches_in_step(codec);
    const vf scales = scales_at(codec, at, r);
    vi weights[4];
    read_step(codec, state, at->w[r] + at->offset, weights);
    UNROLLED for (int i = 0; i < a_rows; i++) {
        vf sum = f32_splat(0);
        UNROLLED for (int v = 0; v < vectors_in_step(codec); v++) {
            const vi a = vi_load(at->a[i] + bytes_of(LQ_BF16, col) + v * VECTOR_BYTES);
            sum = _mm512_dpbf16_ps(sum, (__m512bh)weights[v], (__m512bh)a);
        }
        sums[i] = computed_now(f32_fma(sum, scales, sums[i]));
    }
    if (a_rows > 1) forget_loads();
}

INLINE void add_steps(pass_kind kind, strip_pass pass, decoder *state, const cursor *at,
                      vf sums[][MOST_A_ROWS]) {
    UNROLLED for (int r = 0; r < pass.rows; r++)
        add_step(kind.codec, state, at, r, pass.a_rows, sums[r]);
}

static void multiply_strip(const lq_strip *strip) {
    switch (strip->codec) {
    case LQ_E4M3: multiply_passes(strip, (pass_kind){LQ_E4M3, true}); break;
    case LQ_E5M2: multiply_passes(strip, (pass_kind){LQ_E5M2, true}); break;
    case LQ_HIF8: multiply_passes(strip, (pass_kind){LQ_HIF8, true}); break;
    case LQ_E2M1: multiply_passes(strip, (pass_kind){LQ_E2M1, true}); break;
    default: multiply_passes(strip, (pass_kind){LQ_INT4, true}); break;
    }
}

const lq_strip_kernels LQ_KERNELS = {.order_of = order_of, .multiply = multiply_strip};
