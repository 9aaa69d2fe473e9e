/* The float microkernels at twice the speed, for bf16 activations on CPUs with a quick vdpbf16ps.
 *
 * That instruction is two fused multiply-adds, so it gives the bytes of float.c, except that it
 * flushes subnormals. None can arise if every activation is 0 or at least 2^-80, as a decoded code
 * is a multiple of 2^-22. A limit of 2^80 likewise keeps a run's sum finite. Real bf16 weights can
 * be of any size, so the microkernel for bf16 serves only codes that were decoded to it. */
#include "kernels/products/float_strip.h"

bool lq_suits_bf16_pairs_avx512(const lq_tile *x) {
    const vi least = u16_splat((int)(power_of_two(-80) >> 16));
    const vi most = u16_splat((int)(power_of_two(80) >> 16));
    __mmask32 outside = 0;
    for (int64_t row = 0; row < x->rows; row++) {
        for (int64_t at = 0, bytes = bytes_of(LQ_BF16, x->cols); at < bytes; at += VECTOR_BYTES) {
            const uint8_t *source = x->x + row * x->x_stride + at;
            const vi values =
                bytes - at < VECTOR_BYTES ? vi_load_partial(source, bytes - at) : vi_load(source);
            const vi sizes = values & u16_splat(0x7FFF);
            outside |= _mm512_mask_cmpgt_epu16_mask(_mm512_test_epi16_mask(sizes, sizes),
                                                    u16_sub(sizes, least), u16_sub(most, least));
        }
    }
    return !outside;
}

static void prepare(const lq_x_row *row, lq_type weights, uint8_t *to) {
    (void)weights;
    prepare_floats(*row, LQ_BF16, to);
}

INLINE void add_pair(lq_type weights, pair_decoder *decoder, const uint8_t *codes, const strip *t,
                     int64_t x_at, vf sums[][2]) {
    const shorts w = decode_bf16_pairs(weights, decoder, codes);
    UNROLLED_FOR (int r = 0; r < t->rows; r++) {
        const vi values = i32_load_splat(t->x[r] + x_at);
        UNROLLED_FOR (int half = 0; half < 2; half++)
            sums[r][half] = accumulate(sums[r][half], (vf)w.v[half], (vf)values);
    }
}

INLINE void multiply_strip(lq_microkernel_call *call, int64_t row, int rows, strip_form form) {
    multiply_float_strip(call, row, rows, (float_method){add_pair, form.floats, 2});
}

static void multiply(lq_microkernel_call *call) {
    multiply_strips(call, multiply_strip, (strip_form){.floats = LQ_BF16}, MOST_MR);
}

INLINE void expand(lq_type weights, const uint8_t *codes, int64_t cols, uint8_t *to) {
    pair_decoder decoder = start_decoder(weights);
    for (int64_t at = 0; at < cols * NR; at += BATCH)
        store_shorts(to + bytes_of(LQ_BF16, at), decode_bf16_pairs(weights, &decoder, codes + at));
    end_decoder(weights, &decoder, to, 1, 0);
}

static void expand_e4m3(const uint8_t *codes, int64_t cols, uint8_t *to) {
    expand(LQ_E4M3, codes, cols, to);
}

static void expand_e5m2(const uint8_t *codes, int64_t cols, uint8_t *to) {
    expand(LQ_E5M2, codes, cols, to);
}

static void expand_hif8(const uint8_t *codes, int64_t cols, uint8_t *to) {
    expand(LQ_HIF8, codes, cols, to);
}

static lq_operand_form form_for(lq_type weights) {
    const int bits = format_of(weights).bits;
    return (lq_operand_form){.bits = bits, .unit = 2 * bits / 8, .value_bytes = 2, .factor = 1};
}

#define IN_PAIRS(type) \
    .floats = (type), .form = form_for, .suits = lq_suits_bf16_pairs_avx512, .prepare = prepare

#define EXPANDING(name, type)                                                              \
    {IN_PAIRS(type), .expanded = {#name "_bf16_pairs", multiply}, .expand = expand_##name, \
     .expanded_bytes = 2}

const lq_microkernel LQ_DESCRIPTORS[] = {
    EXPANDING(e4m3, LQ_E4M3),
    EXPANDING(e5m2, LQ_E5M2),
    EXPANDING(hif8, LQ_HIF8),
    {IN_PAIRS(LQ_BF16), .direct = {"decoded_bf16_pairs", multiply}},
    {0}};
