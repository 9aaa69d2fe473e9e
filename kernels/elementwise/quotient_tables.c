#include "kernels/elementwise/quotient_tables.h"

#include "codecs/lookup/scaled_f16.h"
#include "codecs/scaled.h"
#include "kernels/elementwise/apply.h"
#include "kernels/elementwise/scales.h"

table_set find_tables(method how, const lq_tile *tile, int64_t width, float largest) {
    /* Two blocks may share a batch of bf16. */
    const int64_t least_width = tile->from == LQ_BF16 && width == MX_BLOCK ? MX_BLOCK : BATCH;
    loop *run = width >= least_width ? find_block_loop(how, tile) : NULL;
    if (!run || !HAS_LOOKUP) return (table_set){0};
    const float own_largest = format_of(tile->to).largest;
    const table_lease lease = lease_tables(tile, largest > 0 ? largest : own_largest);
    if (!lease.tables) return (table_set){0};
    /* The scale is a power of two where amax has the mantissa of `largest`. */
    const uint32_t mantissa =
        (bits_of(own_largest) & F32_MANTISSA) >> (23 - format_of(tile->from).mantissa_bits);
    const ptrdiff_t first = largest > 0 ? 0 : mantissa;
    return (table_set){lease.tables + first * table_bytes(tile), run, lease};
}

/* Plans for regular blocks. The mantissas of `keys` choose their tables. */
INLINE void plan_blocks(lq_type from, const lq_tile *tile, const float *scales, const float *keys,
                        int64_t count, quotient_plan *plan) {
    const lq_type to = tile->to;
    const int bits = format_of(from).mantissa_bits,
              size = __builtin_ctz((unsigned)table_bytes(tile));
    for (int64_t i = 0; i <= count; i += LANES) {
        /* Any regular scale suits a block of zeros. They lose their signs if its own is 0. */
        const vi scale = vi_load(scales + i),
                 regular = i32_max(scale, i32_splat(power_of_two(-REGULAR_EXPONENT)));
        const vi mantissa = i32_shift_right(vi_load(keys + i) & i32_splat(F32_MANTISSA), 23 - bits);
        vi_store(plan->table_offset + i, i32_shift_left(mantissa, size));
        vi_store(plan->sign_mask + i, i32_greater(scale, vi_zero()) & u8_splat(0x80));
        vi_store(plan->bias + i, from == LQ_F16 ? f16_bias(to, regular)
                                                : quotient_bias(to, i32_shift_right(regular, 23)));
        if (from == LQ_F16) vi_store(plan->threshold + i, f16_threshold(to, regular));
    }
}

bool f16_tables_pay(const float *amax, int64_t count) {
    vi is_small = vi_zero();
    for (int64_t i = 0; i < count; i += LANES)
        is_small |= i32_greater(i32_splat(power_of_two(-5)), vi_load(amax + i)) & vi_load(amax + i);
    return !vi_any(is_small);
}

void encode_by_tables(const lq_tile *tile, operands *ops, int64_t count, const table_set *set,
                      const float *keys) {
    _Alignas(CACHE_LINE) quotient_plan plan;
    if (tile->from == LQ_F16)
        plan_blocks(LQ_F16, tile, ops->scale, keys, count, &plan);
    else
        plan_blocks(LQ_BF16, tile, ops->scale, keys, count, &plan);
    plan.tables = set->tables;
    ops->plan = &plan;
    apply_loop(set->run, tile, ops);
    ops->plan = NULL;
}

bool multiply_by_table(const lq_tile *tile, const operands *shared_ops, float *amax) {
    enum { WORTH_A_TABLE = 2048 };
    const float scale = *shared_ops->scale;
    if (tile->from != LQ_BF16 || !has_quotient_table(tile->to, tile->rounding) ||
        tile->rows * tile->cols < WORTH_A_TABLE || !is_regular_scale(scale) || !HAS_LOOKUP)
        return false;
    /* The table takes a significand in (1/2, 1], and the plan a power of two. */
    _Alignas(CACHE_LINE) uint8_t table[2 * BF16_MANTISSAS];
    _Alignas(CACHE_LINE) quotient_plan plan;
    const float divisor = 1 / float_of((bits_of(scale) + F32_MANTISSA) & F32_INFINITY);
    build_quotient_table(tile->to, tile->rounding, (table_scale){scale * divisor, 1}, table);
    float divisors[LANES];
    f32_store(divisors, f32_splat(divisor));
    plan_blocks(LQ_BF16, tile, divisors, divisors, 0, &plan);

    operands ops = *shared_ops;
    plan.tables = table;
    ops.plan = &plan;
    ops.amax = amax;
    apply_loop(find_block_loop(METHOD_QUOTIENT_TABLES, tile), tile, &ops);
    return *amax * scale < 0x1p32F;
}
