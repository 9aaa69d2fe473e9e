/* The GEMV kernel for bf16 activations, with AVX512-BF16. Codes are looked up as bf16, and
 * vdpbf16ps multiplies pairs of those exactly, which saves widening them. */
#include "kernels/gemv/float_pass.h"
#include "kernels/products/products.h"

INLINE void read_step(lq_type weights, decoder *state, const uint8_t *source, vi *w) {
    if (format_of(weights).bits == 8) {
        const shorts batch = read_batch(weights, state, source, 0);
        w[0] = batch.v[0];
        w[1] = batch.v[1];
        return;
    }
    /* The look-up reads five bits, so the 16 values stand in the table twice. */
    const vi table = _mm512_broadcast_i64x4(load_half(base_values(weights)));
    UNROLLED_FOR (int v = 0; v < 4; v++)
        w[v] = _mm512_permutexvar_epi16(u16_shift_right(vi_load(source), 4 * v), table);
}

static lq_gemv_form form_for(lq_type weights) {
    enum { VALUES = 2 * LANES };
    lq_gemv_form form = {{.step = step_of(weights)}, sizeof(uint16_t), GEMV_FLOAT_RUN};
    for (int i = 0; i < form.order.step; i++) {
        const int v = i / VALUES, place = i % VALUES;
        form.order.columns[i] =
            (uint8_t)(format_of(weights).bits == 4 ? 4 * place + v
                                                   : place / 8 * 16 + v * 8 + place % 8);
    }
    return form;
}

INLINE void add_steps(gemv_pass pass, decoder *state, const cursor *at, vf sums[][PASS_A_ROWS]) {
    const int batches = batches_in_step(pass.weights);
    UNROLLED_FOR (int r = 0; r < pass.rows; r++) {
        const vf scales = scales_at(pass.weights, at, r);
        vi w[4];
        read_step(pass.weights, state, at->w[r] + at->offset, w);
        UNROLLED_FOR (int i = 0; i < pass.a_rows; i++) {
            const uint8_t *a = at->a[i] + bytes_of(LQ_BF16, at->offset * batches);
            vf sum = f32_splat(0);
            UNROLLED_FOR (int v = 0; v < 2 * batches; v++)
                sum =
                    _mm512_dpbf16_ps(sum, (__m512bh)w[v], (__m512bh)vi_load(a + v * VECTOR_BYTES));
            sums[r][i] = computed_now(f32_fma(sum, scales, sums[r][i]));
        }
        if (pass.a_rows > 1) forget_loads();
    }
}

INLINE void multiply_pass(const lq_gemv_call *call, gemv_pass pass) {
    multiply_float_pass(call, pass, add_steps);
}

static void multiply(const lq_gemv_call *call) {
    if (call->weights == LQ_E4M3) multiply_passes(call, multiply_pass, LQ_E4M3, true);
    if (call->weights == LQ_E5M2) multiply_passes(call, multiply_pass, LQ_E5M2, true);
    if (call->weights == LQ_HIF8) multiply_passes(call, multiply_pass, LQ_HIF8, true);
    if (call->weights == LQ_E2M1) multiply_passes(call, multiply_pass, LQ_E2M1, true);
    if (call->weights == LQ_INT4) multiply_passes(call, multiply_pass, LQ_INT4, true);
}

const lq_gemv_kernel LQ_DESCRIPTORS = {
    .name = "gemv_bf16_" LQ_TIER,
    .a_type = LQ_BF16,
    .most_rows = MOST_GEMV_A_ROWS,
    .suits = lq_suits_bf16_pairs_avx512,
    .form_for = form_for,
    .multiply = multiply,
};
