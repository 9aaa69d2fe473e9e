/* Decoding to 16-bit floats with no arithmetic per element: each block scales and rounds only its
 * format's 16 base values (codecs/lookup/decoders.h). */
#include "codecs/lookup/decoders.h"
#include "kernels/elementwise/apply.h"
#include "kernels/elementwise/decode_tables.h"
#include "kernels/elementwise/formulas.h"

/* Whether each is +0, or positive and such that adding exponents gives a normal bf16. */
static bool scales_suit_exponents(const float *scales, int64_t count) {
    vi unsuited = vi_zero();
    for (int64_t i = 0; i < count; i += LANES) {
        vi scale = vi_load(scales + i);
        unsuited |= i32_greater(scale, i32_splat(power_of_two(100)));
        unsuited |= i32_greater(i32_splat(power_of_two(-100)), scale) & scale;
    }
    return !vi_any(unsuited);
}

INLINE bool is_mxfp4_to_bf16(const lq_tile *tile, const operands *ops) {
    return tile->from == LQ_E2M1 && tile->to == LQ_BF16 && !ops->offset && ops->width == MX_BLOCK &&
           tile->cols % MX_BLOCK == 0;
}

/* MXFP4's blocks are too short to pay for a table each, but its scales are powers of two. Returns
 * false, with nothing written, if these aren't. */
OWN_STACK_FRAME bool decode_by_exponents(const lq_tile *tile, operands ops, int64_t count) {
    _Alignas(CACHE_LINE) uint32_t exponents[MOST_BLOCKS + SLACK];
    vi unsuited = vi_zero();
    for (int64_t i = 0; i <= count; i += LANES) {
        const vi scale = vi_load(ops.scale + i);
        /* Values run from 2^-1 to 1.5 * 2^2, and results must be normal. */
        unsuited |= i32_greater(i32_splat(power_of_two(-125)), scale) |
                    i32_greater(scale, i32_splat(power_of_two(125))) |
                    (scale & i32_splat(F32_MANTISSA));
        const vi exponent = i32_sub(scale, i32_splat(power_of_two(0)));
        vi_store(exponents + i, exponent | (i32_shift_right(exponent, 16) & i32_splat(0xFFFF)));
    }
    if (vi_any(unsuited)) return false;
    ops.exponents = exponents;
    apply_loop(find_block_loop(METHOD_MX_EXPONENTS, tile), tile, &ops);
    return true;
}

static bool suits_result_tables(method how, const lq_tile *tile, const operands *ops,
                                int64_t count) {
    if (ops->width < BATCH ||
        !find_loop(METHOD_RESULT_TABLES, BY_BLOCK, tile->from, LQ_BF16, ROUND_NEAREST))
        return false;
    if (format_of(tile->from).bits == 4) return format_of(tile->to).bits == 16;
    return how == METHOD_DECODE && tile->to == LQ_BF16 && !ops->offset &&
           scales_suit_exponents(ops->scale, count);
}

enum { TABLES_PER_BATCH = BATCH / 16 };

INLINE void fill_results(method how, const lq_tile *tile, operands ops, int64_t count,
                         uint16_t (*results)[16]) {
    for (int i = 0; i < TABLES_PER_BATCH; i++)
        memcpy(results[i], base_values(tile->from), sizeof *results);
    const floats base = load_floats(LQ_BF16, (const uint8_t *)results);
    for (int64_t first = 0; first < count; first += TABLES_PER_BATCH) {
        floats scaled;
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            const int64_t block = first + i * LANES / 16;
            const float offset = ops.offset ? ops.offset[block] : neutral_offset(how);
            scaled.v[i] = evaluate_f32(how, base.v[i], f32_splat(ops.scale[block]),
                                       f32_splat(offset), ops.constant);
        }
        if (tile->to == LQ_F16)
            store_floats(LQ_F16, (uint8_t *)results[first], scaled);
        else
            store_floats(LQ_BF16, (uint8_t *)results[first], scaled);
    }
}

OWN_STACK_FRAME void look_results_up(method how, const lq_tile *tile, operands ops, int64_t count) {
    _Alignas(CACHE_LINE) uint16_t results[MOST_BLOCKS + TABLES_PER_BATCH][16];
    if (how == METHOD_DECODE)
        fill_results(METHOD_DECODE, tile, ops, count, results);
    else
        fill_results(METHOD_WEIGHT_DECODE, tile, ops, count, results);
    ops.results = (const uint16_t(*)[16])results;
    /* A loop that only copies results serves f16 as well. */
    apply_loop(find_loop(METHOD_RESULT_TABLES, BY_BLOCK, tile->from, LQ_BF16, ROUND_NEAREST), tile,
               &ops);
}

bool decode_by_result_tables(method how, const lq_tile *tile, const operands *ops, int64_t count) {
    if (!HAS_LOOKUP) return false;
    if (how == METHOD_DECODE && is_mxfp4_to_bf16(tile, ops) &&
        decode_by_exponents(tile, *ops, count))
        return true;
    if (!suits_result_tables(how, tile, ops, count)) return false;
    look_results_up(how, tile, *ops, count);
    return true;
}
