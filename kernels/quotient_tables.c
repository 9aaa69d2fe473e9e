#include "kernels/quotient_tables.h"

#include <stdatomic.h>

#include "codecs/scaled.h"
#include "kernels/apply.h"
#include "kernels/scales.h"

enum { LARGEST_TABLE = 2 * BF16_MANTISSAS };

INLINE float significand_of(float value) {
    return float_of((bits_of(value) & F32_MANTISSA) | power_of_two(0));
}

INLINE float bf16_significand(int mantissa) {
    return float_of(power_of_two(0) | (uint32_t)mantissa << 16);
}

/* With bf16 input, amax / largest has only 128 significands: one per mantissa of amax. Their tables
 * are built on first use and kept. A thread that finds them half built, or no room left, gets NULL
 * and takes the floating-point path to the same bytes; none ever waits. */
static const uint8_t *tables_by_amax(lq_type type, lq_rounding rounding, float largest) {
    enum { SETS = 8, READY = 1 << 30 };
    static atomic_uint keys[SETS];
    static _Alignas(CACHE_LINE) uint8_t sets[SETS][BF16_MANTISSAS * LARGEST_TABLE];
    const unsigned wanted =
        (unsigned)(type * 4 + rounding) << 23 | (bits_of(largest) & F32_MANTISSA);
    for (int i = 0; i < SETS; i++) {
        unsigned key = atomic_load_explicit(&keys[i], memory_order_acquire);
        if (!key && atomic_compare_exchange_strong(&keys[i], &key, wanted)) {
            for (int m = 0; m < BF16_MANTISSAS; m++) {
                float divisor = significand_of(bf16_significand(m) / significand_of(largest));
                build_quotient_table(type, rounding, (table_scale){1, divisor},
                                     sets[i] + (ptrdiff_t)m * quotient_table_bytes(rounding));
            }
            key = wanted | READY;
            atomic_store_explicit(&keys[i], key, memory_order_release);
        }
        if ((key & ~(unsigned)READY) == wanted) return key & READY ? sets[i] : NULL;
    }
    return NULL;
}

INLINE bool has_tables(const lq_tile *tile) {
    return HAS_LOOKUP && tile->from == LQ_BF16 && has_quotient_table(tile->to);
}

table_set find_tables(method how, const lq_tile *tile, int64_t width, float largest) {
    /* NOLINTNEXTLINE(misc-redundant-expression): only where BATCH is 32 */
    if (!has_tables(tile) || (width < BATCH && width != 32)) return (table_set){0};
    const float own_largest = format_of(tile->to).largest;
    const uint8_t *tables =
        tables_by_amax(tile->to, tile->rounding, largest > 0 ? largest : own_largest);
    if (!tables) return (table_set){0};
    /* The scale is a power of two where amax has the mantissa of `largest`. */
    const ptrdiff_t first = largest > 0 ? 0 : bits_of(own_largest) >> 16 & 0x7F;
    return (table_set){tables + first * quotient_table_bytes(tile->rounding),
                       find_block_loop(how, tile)};
}

/* Plans for LANES regular blocks from `first`. Bits 22..16 of `keys` choose their tables. */
INLINE void plan_blocks(lq_type type, lq_rounding rounding, vi scales, vi keys, int64_t first,
                        quotient_plan *plan) {
    /* Any regular exponent suits a block of zeros. They lose their signs if its scale is 0. */
    vi exponents = i32_max(i32_shift_right(scales, 23), i32_splat(127 - REGULAR_EXPONENT));
    vi tables = i32_shift_right(keys, 16) & i32_splat(0x7F);
    vi_store(plan->bias + first, quotient_bias(type, exponents));
    vi_store(plan->sign_mask + first, i32_greater(scales, vi_zero()) & u8_splat(0x80));
    vi_store(plan->table_offset + first,
             i32_shift_left(tables, __builtin_ctz((unsigned)quotient_table_bytes(rounding))));
}

void encode_by_tables(const lq_tile *tile, operands *ops, int64_t count, const table_set *set,
                      const float *keys) {
    _Alignas(CACHE_LINE) quotient_plan plan;
    for (int64_t i = 0; i <= count; i += LANES)
        plan_blocks(tile->to, tile->rounding, vi_load(ops->scale + i), vi_load(keys + i), i, &plan);
    plan.tables = set->tables;
    ops->plan = &plan;
    apply_loop(set->run, tile, ops);
    ops->plan = NULL;
}

bool multiply_by_table(const lq_tile *tile, const operands *shared_ops, float *amax) {
    enum { WORTH_A_TABLE = 2048 };
    const float scale = *shared_ops->scale;
    if (!has_tables(tile) || tile->rows * tile->cols < WORTH_A_TABLE || !is_regular_scale(scale))
        return false;
    /* The table takes a significand in (1/2, 1], and the plan a power of two. */
    _Alignas(CACHE_LINE) uint8_t table[LARGEST_TABLE];
    _Alignas(CACHE_LINE) quotient_plan plan;
    const float divisor = 1 / float_of((bits_of(scale) + F32_MANTISSA) & F32_INFINITY);
    build_quotient_table(tile->to, tile->rounding, (table_scale){scale * divisor, 1}, table);
    plan_blocks(tile->to, tile->rounding, (vi)f32_splat(divisor), vi_zero(), 0, &plan);

    operands ops = *shared_ops;
    plan.tables = table;
    ops.plan = &plan;
    ops.amax = amax;
    apply_loop(find_block_loop(METHOD_QUOTIENT_TABLES, tile), tile, &ops);
    return *amax * scale < 0x1p32F;
}
