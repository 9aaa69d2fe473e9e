#include "kernels/search/ties.h"

#include "kernels/elementwise/batch.h"
#include "kernels/search/search.h"
#include "simd/count.h"

INLINE vi swap_halves(vi v) {
    typedef uint32_t lanes __attribute__((vector_size(VECTOR_BYTES)));
    return (vi)((lanes)v << 16 | (lanes)v >> 16);
}

/* The bits of the least magnitude whose quotient rounds to the code above `tie`. That is the float
 * nearest to tie * divisor, or else the next. */
INLINE floats first_past(lq_type from, floats divisors, float tie, bool rounds_up) {
    uint8_t narrow[BATCH * sizeof(uint16_t)];
    floats products;
    UNROLLED_FOR (int i = 0; i < 4; i++) products.v[i] = divisors.v[i] * tie;
    store_floats(from, narrow, products);
    const floats nearest = load_floats(from, narrow);
    floats bits = load_floats(LQ_BF16, narrow);
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        const vi quotient = (vi)(nearest.v[i] / divisors.v[i]);
        const vi falls_short = i32_greater(i32_splat(bits_of(tie) + !rounds_up), quotient);
        bits.v[i] = (vf)i32_sub(i32_shift_right((vi)bits.v[i], 16), falls_short);
    }
    return bits;
}

/* Fills in a batch of entries, with `less` taken from the first magnitudes past two ties. Ties go
 * to the even code, which lies below the first of these and above the second. */
INLINE void find_two_ties(lq_type from, floats divisors, float tie, int less, int first,
                          uint32_t entries[2][SCALE_CODES]) {
    const floats low = first_past(from, divisors, tie, false);
    const floats high = first_past(from, divisors, tie + 0.5F, true);
    UNROLLED_FOR (int64_t i = 0; i < 4; i++) {
        const vi both = u16_subs((vi)low.v[i] | i32_shift_left((vi)high.v[i], 16), u16_splat(less));
        vi_store(entries[0] + first + i * LANES, both);
        vi_store(entries[1] + first + i * LANES, swap_halves(both));
    }
}

INLINE void fill_table(lq_type from, float g, tie_table *table) {
    uint8_t codes[SCALE_CODES];
    float all_divisors[SCALE_CODES];
    for (int code = 0; code < SCALE_CODES; code++) codes[code] = (uint8_t)code;
    for (int first = 0; first < SCALE_CODES; first += BATCH) {
        floats divisors = load_batch(LQ_E4M3, codes + first);
        UNROLLED_FOR (int i = 0; i < 4; i++) divisors.v[i] *= g;
        store_floats(LQ_F32, (uint8_t *)(all_divisors + first), divisors);
        find_two_ties(from, divisors, 0.25F, 1, first, table->single);
        find_two_ties(from, divisors, 1.25F, 1 << format_of(from).mantissa_bits, first,
                      table->series);
    }
    const float least_normal = float_of(power_of_two(1 - format_of(from).bias));
    table->least_scale = 1;
    while (all_divisors[table->least_scale] < least_normal) table->least_scale++; /* NaN ends it */
}

bool find_ties(lq_type from, float g, tie_table *table) {
    if (from == LQ_F32 || !is_finite(g * format_of(LQ_E4M3).largest)) return false;
    if (from == LQ_BF16)
        fill_table(LQ_BF16, g, table);
    else
        fill_table(LQ_F16, g, table);
    return true;
}

/* Both entries for each element of a vector. Where a vector spans two blocks, swapping is cheaper
 * than loading twice more. */
INLINE shorts entries_for(const uint32_t entries[2][SCALE_CODES], const uint8_t *scales) {
    const vi first = i32_splat(entries[0][scales[0]]);
    if (BATCH / 2 <= NV_BLOCK) return (shorts){{first, i32_splat(entries[1][scales[0]])}};
    const vi both = vi_halves(first, i32_splat(entries[0][scales[1]]));
    return (shorts){{both, swap_halves(both)}};
}

INLINE vi count_ties(lq_type from, const uint8_t *source, const tie_table *table,
                     const uint8_t *scales) {
    shorts x = load_shorts(source), counts;
    UNROLLED_FOR (int v = 0; v < 2; v++) {
        x.v[v] = vi_in_register(x.v[v]);
        const uint8_t *scale = scales + v * (BATCH / 2) / NV_BLOCK;
        const shorts single = entries_for(table->single, scale);
        const shorts series = entries_for(table->series, scale);
        const vi magnitudes = x.v[v] & u16_splat(0x7FFF);
        vi count = vi_zero();
        UNROLLED_FOR (int i = 0; i < 2; i++)
            count = u16_add(count, u16_shift_right(u16_subs(magnitudes, series.v[i]),
                                                   format_of(from).mantissa_bits));
        UNROLLED_FOR (int i = 0; i < 2; i++)
            count = i16_increment_where_greater(count, magnitudes, single.v[i]);
        counts.v[v] = count;
    }
    const vi signs = u16_shift_right(pack_signs(x), 4) & u8_splat(0x08);
    return u8_min(pack_unsigned(counts), saturating_limit(LQ_E2M1)) | signs;
}

/* The packed codes of two batches, which fill a vector. */
INLINE vi encode_two_batches(lq_type from, const uint8_t *x, const tie_table *table,
                             const uint8_t *scales) {
    return pack_nibbles(
        count_ties(from, x, table, scales),
        count_ties(from, x + bytes_of(from, BATCH), table, scales + BATCH / NV_BLOCK));
}

INLINE void encode_rows(lq_type from, const piece *p, const tie_table *table,
                        const uint8_t *scales) {
    const operands ops = operands_of(p, NULL);
    stream_slot slot;
    for (int64_t row = 0; row < p->tile.rows; row++) {
        cursor at = start_of_row(&p->tile, &ops, row);
        const uint8_t *scale = scales + row * p->blocks_across;
        int64_t left = p->tile.cols;
        /* The cursor moves as it would for one batch of types that are twice as wide. */
        for (; left >= 2 * BATCH; left -= 2 * BATCH, scale += 2 * BATCH / NV_BLOCK) {
            const vi codes = encode_two_batches(from, at.x, table, scale);
            vi_store(begin_batch(&at, LQ_F32, LQ_INT8, &slot), codes);
            end_batch(&at, LQ_F32, LQ_INT8, &slot, BATCH);
        }
        if (!left) continue;
        uint8_t padded[2 * BATCH * sizeof(uint16_t)] = {0};
        memcpy(padded, at.x, (size_t)bytes_of(from, left));
        vi_store(padded, encode_two_batches(from, padded, table, scale));
        memcpy(at.y, padded, (size_t)bytes_of(LQ_E2M1, left));
    }
}

bool encode_by_ties(const piece *p, const tie_table *table, const uint8_t *scales) {
    /* Adding one sends the NaN code below all others, as a signed byte. */
    const vi least = u8_splat(table->least_scale);
    vi suits = u8_splat(1);
    for (int64_t i = 0; i < block_count(p); i += BATCH)
        suits &=
            u8_increment_where_greater(vi_zero(), u8_add(vi_load(scales + i), u8_splat(1)), least);
    if (vi_any(suits ^ u8_splat(1))) return false;
    if (p->tile.from == LQ_BF16)
        encode_rows(LQ_BF16, p, table, scales);
    else
        encode_rows(LQ_F16, p, table, scales);
    return true;
}
