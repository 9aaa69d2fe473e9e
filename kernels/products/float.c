/* The microkernels for floating-point weights, which multiply them by f32 activations. */
#include "kernels/products/float_strip.h"

/* Without fused multiply-add, the products need registers too. */
enum { TALL = VECTOR_REGISTERS == 32 ? 8 : HAS_FMA ? 6 : 5 };

INLINE void expand(lq_type weights, const uint8_t *codes, int64_t cols, uint8_t *to) {
    pair_decoder decoder = start_decoder(weights);
    for (int64_t at = 0; at < cols * NR; at += BATCH)
        store_floats(LQ_F32, to + bytes_of(LQ_F32, at),
                     decode_pair(weights, &decoder, codes + bytes_of(weights, at)));
    end_decoder(weights, &decoder, to, 1, 0);
}

INLINE void add_pair(lq_type weights, pair_decoder *decoder, const uint8_t *codes, const strip *t,
                     int64_t x_at, vf sums[][2]) {
    const floats w = decode_pair(weights, decoder, codes);
    UNROLLED_FOR (int64_t col = 1; col >= 0; col--) {
        UNROLLED_FOR (int r = 0; r < t->rows; r++) {
            const vf value = f32_load_splat(t->x[r] + x_at + bytes_of(LQ_F32, col));
            UNROLLED_FOR (int half = 0; half < 2; half++)
                sums[r][half] = accumulate(sums[r][half], w.v[2 * col + half], value);
        }
    }
}

INLINE void multiply_strip(lq_microkernel_call *call, int64_t row, int rows, strip_form form) {
    multiply_float_strip(call, row, rows, (float_method){add_pair, form.floats, 4});
}

static void prepare(const lq_x_row *row, lq_type weights, uint8_t *to) {
    (void)weights;
    prepare_floats(*row, LQ_F32, to);
}

static void multiply_f32(lq_microkernel_call *call) {
    multiply_strips(call, multiply_strip, (strip_form){.floats = LQ_F32}, TALL);
}

/* Codes are decoded in registers for strips of four rows. Without look-ups that is so slow that a
 * second strip already gains by expanding them. */
enum { DIRECT_ROWS = 4, EXPAND_FROM = HAS_LOOKUP ? 13 : DIRECT_ROWS + 1 };

#define FUNCTIONS_FOR(name, type)                                                           \
    static void multiply_##name(lq_microkernel_call *call) {                                \
        multiply_strips(call, multiply_strip, (strip_form){.floats = (type)}, DIRECT_ROWS); \
    }                                                                                       \
    static void expand_##name(const uint8_t *codes, int64_t cols, uint8_t *to) {            \
        expand(type, codes, cols, to);                                                      \
    }

FUNCTIONS_FOR(e4m3, LQ_E4M3)
FUNCTIONS_FOR(e5m2, LQ_E5M2)
FUNCTIONS_FOR(hif8, LQ_HIF8)
FUNCTIONS_FOR(f16, LQ_F16)
FUNCTIONS_FOR(bf16, LQ_BF16)

static lq_operand_form form_for(lq_type weights) {
    return (lq_operand_form){.bits = format_of(weights).bits,
                             .unit = weights == LQ_BF16 || weights == LQ_F32 ? 4 : 2,
                             .value_bytes = 4,
                             .factor = weights == LQ_E4M3 ? E4M3_FACTOR : 1};
}

#define DIRECT(name, type)                                  \
    .floats = (type), .form = form_for, .prepare = prepare, \
    .direct = {#name "_" TIER_NAME, multiply_##name}

#define EXPANDING(name, type)                                                         \
    {DIRECT(name, type), .expanded = {#name "_" TIER_NAME "_expanded", multiply_f32}, \
     .expand = expand_##name, .expand_from = EXPAND_FROM, .expanded_bytes = 4}

const lq_microkernel LQ_DESCRIPTORS[] = {EXPANDING(e4m3, LQ_E4M3),
                                         EXPANDING(e5m2, LQ_E5M2),
                                         EXPANDING(hif8, LQ_HIF8),
                                         EXPANDING(f16, LQ_F16),
                                         EXPANDING(bf16, LQ_BF16),
                                         {DIRECT(f32, LQ_F32)},
                                         {0}};
