/* Choosing the tables of codecs/lookup/quotients.h for each block. */
#ifndef LQ_KERNELS_QUOTIENT_TABLES_H
#define LQ_KERNELS_QUOTIENT_TABLES_H

#include <stdatomic.h>

#include "kernels/apply.h"
#include "kernels/scales.h"

#if HAS_LOOKUP

enum { LARGEST_TABLE = 2 * BF16_MANTISSAS };

INLINE bool can_encode_by_table(const lq_tile *tile, int64_t width) {
    return tile->from == CODEC_BF16 && has_quotient_table(tile->to) &&
           (width >= BATCH || width == 32);
}

INLINE float significand_of(float value) {
    return float_of((bits_of(value) & F32_MANTISSA) | power_of_two(0));
}

INLINE float bf16_significand(int mantissa) {
    return float_of(power_of_two(0) | (uint32_t)mantissa << 16);
}

/* The table for x * multiplier / divisor. One of them is 1, and the quotients lie in (1/2, 2). */
static void build_table(lq_codec codec, float multiplier, float divisor, uint8_t *table) {
    float quotients[BF16_MANTISSAS];
    for (int m = 0; m < BF16_MANTISSAS; m++)
        quotients[m] = bf16_significand(m) * multiplier / divisor;
    build_quotient_table(codec, quotients, table);
}

/* With bf16 input, amax / largest has only 128 significands: one per mantissa of amax. Their tables
 * are built on first use and kept. A thread that finds them half built, or no room left, gets NULL
 * and takes the floating-point path to the same bytes; none ever waits. */
static const uint8_t *tables_by_amax(lq_codec codec, float largest) {
    enum { SETS = 8, READY = 1 << 30 };
    static atomic_uint keys[SETS];
    static _Alignas(CACHE_LINE) uint8_t sets[SETS][BF16_MANTISSAS * LARGEST_TABLE];
    const unsigned wanted = (unsigned)codec << 23 | (bits_of(largest) & F32_MANTISSA);
    for (int i = 0; i < SETS; i++) {
        unsigned key = atomic_load_explicit(&keys[i], memory_order_acquire);
        if (!key && atomic_compare_exchange_strong(&keys[i], &key, wanted)) {
            for (int m = 0; m < BF16_MANTISSAS; m++) {
                float divisor = significand_of(bf16_significand(m) / significand_of(largest));
                build_table(codec, 1, divisor,
                            sets[i] + (ptrdiff_t)m * quotient_table_bytes(codec));
            }
            key = wanted | READY;
            atomic_store_explicit(&keys[i], key, memory_order_release);
        }
        if ((key & ~(unsigned)READY) == wanted) return key & READY ? sets[i] : NULL;
    }
    return NULL;
}

/* The table for scales that are powers of two: those where amax has the mantissa of `largest`. */
static const uint8_t *power_of_two_table(lq_codec codec) {
    const float largest = format_of(codec).largest;
    const uint8_t *tables = tables_by_amax(codec, largest);
    return tables
               ? tables + (ptrdiff_t)(bits_of(largest) >> 16 & 0x7F) * quotient_table_bytes(codec)
               : NULL;
}

/* Plans for LANES regular blocks from `first`. Bits 22..16 of `keys` choose their tables. */
INLINE void plan_blocks(lq_codec codec, vi scales, vi keys, int64_t first, quotient_plan *plan) {
    /* Any regular exponent will do for a block of zeros. They lose their signs if its scale is 0.
     */
    vi exponents = i32_max(i32_shift_right(scales, 23), i32_splat(127 - REGULAR_EXPONENT));
    vi tables = i32_shift_right(keys, 16) & i32_splat(0x7F);
    vi_store(plan->bias + first, quotient_bias(codec, exponents));
    vi_store(plan->sign_mask + first, i32_greater(scales, vi_zero()) & u8_splat(0x80));
    vi_store(plan->table_offset + first,
             i32_shift_left(tables, __builtin_ctz((unsigned)quotient_table_bytes(codec))));
}

/* Encodes regular blocks. A key is amax, or a scale that is a power of two, for the first table. */
OWN_STACK_FRAME void encode_by_tables(const lq_tile *tile, operands *ops, int64_t count,
                                      const uint8_t *tables, const float *keys) {
    _Alignas(CACHE_LINE) quotient_plan plan;
    for (int64_t i = 0; i <= count; i += LANES)
        plan_blocks(tile->to, vi_load(ops->scale + i), vi_load(keys + i), i, &plan);
    ops->tables = tables;
    ops->plan = &plan;
    apply_loop(find_loop(METHOD_TABLE, BY_BLOCK, tile->from, tile->to), tile, ops);
    ops->plan = NULL;
}

/* Prepares one block that multiplies by a regular scale: the table by a significand in (1/2, 1],
 * and the plan by a power of two. */
static loop *plan_multiplier(lq_codec codec, float scale, uint8_t *table, quotient_plan *plan) {
    const float divisor = 1 / float_of((bits_of(scale) + F32_MANTISSA) & F32_INFINITY);
    build_table(codec, scale * divisor, 1, table);
    plan_blocks(codec, (vi)f32_splat(divisor), vi_zero(), 0, plan);
    return find_loop(METHOD_TABLE, BY_BLOCK, CODEC_BF16, codec);
}

#endif

#endif
