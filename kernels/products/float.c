/* The microkernels for floating-point weights, which multiply them by f32 activations. */
#include <math.h>

#include "kernels/products/float_tile.h"

#if defined(LQ_PORTABLE)
enum { TALL = 4 }; /* SSE2 needs spare registers for its products */
#else
enum { TALL = VECTOR_REGISTERS == 32 ? 8 : 6 };
#endif

/* ---- Decoding ---- */

/* Looking for e4m3's NaN costs less than decoding it. A byte of `watch` becomes 0 once one has gone
 * by, and each two bytes belong to one output. */
INLINE bool needs_watching(lq_type weights) {
    return goes_through_f16(weights) && weights == LQ_E4M3;
}

INLINE floats decode_pair(lq_type weights, const uint8_t *source, vi *watch) {
    if (weights == LQ_F32 || weights == LQ_F16) return load_floats(weights, source);
    if (!goes_through_f16(weights)) return split_bf16_pairs(load_bf16_pairs(weights, source));
    const vi codes = vi_in_register(vi_load(source));
    if (needs_watching(weights)) *watch = u8_min(*watch, ~codes & u8_splat(0x7F));
    const shorts halves = pairs_to_f16(weights, codes);
    return load_floats(LQ_F16, (const uint8_t *)&halves);
}

INLINE bool saw_nan(lq_type weights, vi watch) {
    return needs_watching(weights) && vi_any(u8_subs(u8_splat(1), watch));
}

/* Writes NaN for the outputs that saw one, in each of some rows. */
__attribute__((cold, noinline)) static void mark_nans(vi watch, float *rows, int count) {
    uint8_t seen[NR][2];
    vi_store(seen, watch);
    for (int64_t i = 0; i < (int64_t)count * NR; i++)
        if (!seen[i % NR][0] || !seen[i % NR][1]) rows[i / NR * NC + i % NR] = NAN;
}

INLINE void expand(lq_type weights, const uint8_t *codes, int64_t cols, uint8_t *to) {
    vi watch = u8_splat(1);
    for (int64_t at = 0; at < cols * NR; at += BATCH)
        store_floats(LQ_F32, to + bytes_of(LQ_F32, at),
                     decode_pair(weights, codes + bytes_of(weights, at), &watch));
    if (RARELY(saw_nan(weights, watch))) mark_nans(watch, (float *)to, 1);
}

/* ---- Multiplying ---- */

INLINE void add_pair(lq_type weights, const uint8_t *codes, const uint8_t *const *x, int64_t x_at,
                     int rows, vf sums[][2], vi *watch) {
    const floats w = decode_pair(weights, codes, watch);
    UNROLLED for (int64_t col = 1; col >= 0; col--) {
        UNROLLED for (int r = 0; r < rows; r++) {
            const vf value = f32_load_splat(x[r] + x_at + bytes_of(LQ_F32, col));
            UNROLLED for (int half = 0; half < 2; half++) {
                vf sum = f32_fma(w.v[2 * col + half], value, sums[r][half]);
                COMPUTE_NOW(sum);
                sums[r][half] = sum;
            }
        }
    }
}

INLINE void multiply_tile(const lq_microkernel_call *p, int64_t row, int rows, lq_type weights) {
    const vi watch = multiply_float_tile(p, row, rows, (float_method){add_pair, weights, 4});
    if (RARELY(saw_nan(weights, watch))) mark_nans(watch, p->sums + row * NC, rows);
}

static void prepare(const lq_x_row *row, lq_type weights, uint8_t *to) {
    (void)weights;
    prepare_floats(*row, LQ_F32, 1, to);
}

static void multiply_f32(const lq_microkernel_call *p) {
    multiply_tiles(p, multiply_tile, LQ_F32, TALL);
}

/* Codes are decoded in registers for as many rows as one tile holds. */
enum { DIRECT_ROWS = VECTOR_REGISTERS / 4 };

#define FUNCTIONS_FOR(name, type)                                                \
    static void multiply_##name(const lq_microkernel_call *p) {                  \
        multiply_tiles(p, multiply_tile, type, DIRECT_ROWS);                     \
    }                                                                            \
    static void expand_##name(const uint8_t *codes, int64_t cols, uint8_t *to) { \
        expand(type, codes, cols, to);                                           \
    }

FUNCTIONS_FOR(e4m3, LQ_E4M3)
FUNCTIONS_FOR(e5m2, LQ_E5M2)
FUNCTIONS_FOR(hif8, LQ_HIF8)
FUNCTIONS_FOR(f16, LQ_F16)
FUNCTIONS_FOR(bf16, LQ_BF16)

#define MICROKERNEL(format, type, unit_bytes)       \
    {.name = #format "_" TIER_NAME,                 \
     .weights = (type),                             \
     .unit = (unit_bytes),                          \
     .value_bytes = 4,                              \
     .factor = (type) == LQ_E4M3 ? E4M3_FACTOR : 1, \
     .prepare = prepare,                            \
     .multiply = multiply_##format,                 \
     .expand_from = DIRECT_ROWS + 1,                \
     .expanded_bytes = 4,                           \
     .expand = expand_##format,                     \
     .multiply_expanded = multiply_f32}

const lq_microkernel LQ_DESCRIPTORS[] = {MICROKERNEL(e4m3, LQ_E4M3, 2),
                                         MICROKERNEL(e5m2, LQ_E5M2, 2),
                                         MICROKERNEL(hif8, LQ_HIF8, 2),
                                         MICROKERNEL(f16, LQ_F16, 2),
                                         MICROKERNEL(bf16, LQ_BF16, 4),
                                         {"f32_" TIER_NAME, LQ_F32, .unit = 4, .value_bytes = 4,
                                          .factor = 1, .prepare = prepare,
                                          .multiply = multiply_f32},
                                         {0}};
