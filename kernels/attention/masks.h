/* What happens to scores before the softmax: the soft cap, and the mask. */
#ifndef LQ_KERNELS_ATTENTION_MASKS_H
#define LQ_KERNELS_ATTENTION_MASKS_H

#include "codecs/float_vector.h"
#include "kernels/attention/lines.h"
#include "simd/exp.h"

INLINE void cap_scores(bool many, const lq_query_panel *panel, const lq_attention_step *step,
                       float soft_cap) {
    const vf inverse = f32_min(1.0F / f32_splat(soft_cap), f32_splat(0x1p127F));
    for (int64_t i = 0; i < step->count; i += line_queries(many)) {
        vf *scores = scores_of(many, panel, step->first + i, step->place);
        for (int64_t j = 0; j < line_vectors(many, BLOCK_ROWS); j++)
            scores[j] = f32_tanh(scores[j] * inverse) * soft_cap;
    }
}

INLINE vi minus_infinity(lq_type type) {
    if (type == LQ_F32) return i32_splat(0xFF800000);
    return u16_splat(type == LQ_F16 ? 0xFC00 : 0xFF80);
}

static lq_mask_class classify_mask(lq_grid mask, int64_t tokens, int64_t cells) {
    const int64_t bytes = bytes_of(mask.type, cells);
    const vi closed = minus_infinity(mask.type);
    vi any_bits = vi_zero(), any_open = vi_zero();
    for (int64_t at = 0; at < bytes; at += VECTOR_BYTES) {
        for (int64_t token = 0; token < tokens; token++) {
            const uint8_t *source = mask.data + token * mask.stride + at;
            const vi entries =
                at + VECTOR_BYTES <= bytes ? vi_load(source) : vi_load_partial(source, bytes - at);
            any_bits |= entries;
            any_open |= entries ^ closed;
        }
    }
    return !vi_any(any_open) ? MASK_CLOSED : vi_any(any_bits) ? MASK_MIXED : MASK_ZEROS;
}

enum { BIAS_VECTORS = BLOCK_ROWS / LANES };

/* One query's entries of the mask, with -infinity for the cells that are closed in other ways. */
INLINE void load_bias(const lq_block_mask *mask, int64_t query, vf *bias) {
    static const uint32_t lane_bits[16] = {1,   2,   4,    8,    16,   32,   64,    128,
                                           256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    const lq_type type = mask->bias_type;
    const uint8_t *entries = mask->bias[query];
    uint8_t padded[BLOCK_ROWS * sizeof(float)];
    if (type && mask->cells < BLOCK_ROWS)
        entries =
            memcpy(memset(padded, 0, sizeof padded), entries, (size_t)bytes_of(type, mask->cells));
    UNROLLED_FOR (int64_t i = 0; i < BIAS_VECTORS; i++) {
        vf entry = f32_splat(0);
        if (type == LQ_F32) entry = load_float_vector(LQ_F32, entries + i * LANES * 4);
        if (type == LQ_F16) entry = load_float_vector(LQ_F16, entries + i * LANES * 2);
        if (type == LQ_BF16) entry = load_float_vector(LQ_BF16, entries + i * LANES * 2);
        const vi bits = i32_splat(mask->open[query] >> i * LANES) & vi_load(lane_bits);
        bias[i] = (vf)vi_select(i32_greater(bits, vi_zero()), (vi)entry, minus_infinity(LQ_F32));
    }
}

/* A closed cell's score may be NaN, so it is replaced and not added to. */
INLINE vf with_bias(vf score, vf bias) {
    return (vf)vi_select((vi)(bias == (vf)minus_infinity(LQ_F32)), (vi)bias, (vi)(score + bias));
}

static void mask_few(const lq_query_panel *panel, const lq_attention_step *step,
                     const lq_block_mask *mask) {
    for (int64_t query = 0; query < step->count; query++) {
        vf *scores = scores_of(false, panel, step->first + query, step->place), bias[BIAS_VECTORS];
        load_bias(mask, query, bias);
        UNROLLED_FOR (int i = 0; i < BIAS_VECTORS; i++) scores[i] = with_bias(scores[i], bias[i]);
    }
}

static void mask_many(const lq_query_panel *panel, const lq_attention_step *step,
                      const lq_block_mask *mask) {
    for (int64_t first = 0; first < step->count; first += LANES) {
        vf *scores = scores_of(true, panel, first, step->place), bias[LANES][BIAS_VECTORS];
        for (int64_t i = 0; i < LANES; i++)
            load_bias(mask, min_i64(first + i, step->count - 1), bias[i]);
        for (int64_t part = 0; part < BIAS_VECTORS; part++, scores += LANES) {
            vi square[LANES];
            UNROLLED_FOR (int i = 0; i < LANES; i++) square[i] = (vi)bias[i][part];
            transpose_units(4, square);
            UNROLLED_FOR (int i = 0; i < LANES; i++)
                scores[i] = with_bias(scores[i], (vf)square[i]);
        }
    }
}

#endif
