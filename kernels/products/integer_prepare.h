/* Preparing a row of activations for the integer microkernels. */
#ifndef LQ_KERNELS_PRODUCTS_INTEGER_PREPARE_H
#define LQ_KERNELS_PRODUCTS_INTEGER_PREPARE_H

#include "codecs/vector.h"
#include "kernels/products/integer_codes.h"
#include "kernels/products/products.h"

typedef struct {
    _Alignas(VECTOR_BYTES) uint8_t values[2 * STRETCH];
    /* The sum of each two neighbouring values, after 128 is added to both. */
    _Alignas(VECTOR_BYTES) uint16_t pair_sums[STRETCH / 2];
} stretch;

/* A byte of a 4-bit tensor holds an even column and an odd one, and is packed as it is. So those
 * weights meet the even columns of a unit first. */
INLINE vi order_for(bool small, bool evens_first) {
    uint8_t columns[16];
    UNROLLED_FOR (int place = 0; place < 16; place++) {
        const int i = dot_value_at(small, place), within = i % (2 * DOT_DEPTH);
        columns[place] = evens_first ? i - within + within % DOT_DEPTH * 2 + within / DOT_DEPTH : i;
    }
    return table16(columns);
}

INLINE vi load_values(lq_type type, const uint8_t *source, int64_t count) {
    uint8_t padded[BATCH];
    if (count < BATCH) {
        vi_store(padded, vi_load_partial(source, bytes_of(type, count)));
        source = padded;
    }
    if (type == LQ_INT8) return vi_load(source);
    const vi codes = load_nibbles(source);
    return type == LQ_E2M1 ? look_up_codes(CODES_E2M1, codes, 0)
                           : u8_sub(codes ^ u8_splat(8), u8_splat(8));
}

/* Stores a batch in the width that simd/dot.h wants, and notes its sums for the header. */
INLINE void arrange(bool small, vi values, int64_t col, stretch *s) {
    const vi biased = values ^ u8_splat(0x80);
    vi_store(s->pair_sums + col / 2, u16_add(u16_byte(biased, 0), u16_byte(biased, 1)));
    if (dot_value_bytes(small) == 1) {
        vi_store(s->values + col, values);
        return;
    }
    const vi spread = spread_for_shorts(values);
    store_shorts(s->values + 2 * col, interleave(spread, (vi)((i8_lanes)spread < 0)));
}

/* Four 16-bit sums are added at once in a 64-bit number. None is large enough to carry. */
INLINE lq_run_header header_of(bool small, int bias, const uint16_t *pair_sums, int run,
                               float scale) {
    uint64_t fours = 0;
    UNROLLED_FOR (int64_t i = 0; i < run / 8; i++) {
        uint64_t four;
        memcpy(&four, pair_sums + 4 * i, sizeof four);
        fours += four;
    }
    fours += fours >> 32;
    const int first = (uint16_t)fours - 64 * run, second = (uint16_t)(fours >> 16) - 64 * run;
    const float sum = (float)(first + second);
    return (lq_run_header){scale, dot_excess(small, bias, first, second), sum, sum * scale};
}

INLINE void prepare_runs(lq_x_row row, lq_type weights, bool small, int run, uint8_t *to) {
    const int64_t size = dot_value_bytes(small);
    const lq_codes codes = codes_of(weights);
    const int bias = bias_of(codes);
    /* e2m1 is doubled. GGUF's forms of it have their own scales halved instead. */
    const float w_factor = weights == LQ_E2M1 ? 0.5F : is_negated(codes) ? -1 : 1;
    const float factor = w_factor * (row.type == LQ_E2M1 ? 0.5F : 1);
    const vi order =
        format_of(weights).bits == 4 ? order_for(small, true) : order_for(small, false);
    for (int64_t first = 0; first < row.cols; first += STRETCH) {
        const int64_t cols = min_i64(STRETCH, row.cols - first);
        stretch s;
        for (int64_t col = 0; col < round_up(cols, run); col += BATCH) {
            const uint8_t *source = row.values + bytes_of(row.type, first + min_i64(col, cols));
            const vi values = load_values(row.type, source, max_i64(cols - col, 0));
            arrange(small, lookup16(values, order), col, &s);
        }
        for (int64_t col = 0; col < cols; col += run, to += run_bytes(run, size)) {
            const float scale = row.scales[next_block(&row.blocks)] * factor;
            const lq_run_header header = header_of(small, bias, s.pair_sums + col / 2, run, scale);
            memcpy(to, &header, sizeof header);
            memcpy(to + sizeof header, s.values + col * size, (size_t)(run * size));
        }
    }
}

INLINE void prepare_for(const lq_x_row *row, lq_type weights, bool small, uint8_t *to) {
    if (row->run == LONG_RUN)
        prepare_runs(*row, weights, small, LONG_RUN, to);
    else
        prepare_runs(*row, weights, small, SHORT_RUN, to);
}

static inline void prepare_integers(const lq_x_row *row, lq_type weights, uint8_t *to) {
    if (adds_in_16_bits(is_small(codes_of(weights))))
        prepare_for(row, weights, true, to);
    else
        prepare_for(row, weights, false, to);
}

#endif
