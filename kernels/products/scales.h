/* Widening a panel's scales and shifts to f32. Each product of two factors is exact. */
#ifndef LQ_KERNELS_PRODUCTS_SCALES_H
#define LQ_KERNELS_PRODUCTS_SCALES_H

#include "codecs/float_vector.h"
#include "codecs/gguf_blocks.h"
#include "kernels/products/bit_fields.h"
#include "kernels/products/pairs.h"
#include "kernels/products/tiles.h"

/* `type` is that of the scales, or for GGUF's MXFP4 and NVFP4 that of the weights. */
INLINE void widen_pairs_of(lq_type type, const uint8_t *panel, int64_t blocks, int64_t ahead,
                           float *to) {
    const lq_type stored = is_gguf(type) ? gguf_formats[type].scale_type : type;
    for (int64_t at = 0; at < blocks * NR; at += BATCH) {
        const uint8_t *source = panel + bytes_of(stored, at);
        prefetch((uintptr_t)source + ahead, bytes_of(stored, BATCH));
        floats f;
        if (is_gguf(type))
            f = halved_fp4_scales(
                type, (shorts){{u16_byte(vi_load(source), 0), u16_byte(vi_load(source), 1)}});
        else
            f = load_scale_pair(type, source);
        store_floats(LQ_F32, (uint8_t *)(to + at), f);
    }
}

INLINE void widen_pairs(lq_type type, const uint8_t *panel, int64_t blocks, int64_t ahead,
                        float *to) {
    if (type == LQ_F16)
        widen_pairs_of(LQ_F16, panel, blocks, ahead, to);
    else if (type == LQ_BF16)
        widen_pairs_of(LQ_BF16, panel, blocks, ahead, to);
    else if (type == LQ_F32)
        widen_pairs_of(LQ_F32, panel, blocks, ahead, to);
    else if (type == LQ_E8M0)
        widen_pairs_of(LQ_E8M0, panel, blocks, ahead, to);
    else if (type == LQ_E4M3)
        widen_pairs_of(LQ_E4M3, panel, blocks, ahead, to);
}

static void widen_scales(lq_type type, const uint8_t *panel, int64_t blocks, float *to) {
    /* This reaches at least as far as the next call's scales. */
    widen_pairs(type, panel, blocks, max_i64(bytes_of(type, blocks * NR), 2048), to);
}

/* Byte `which` of each 32-bit lane, as a signed number that is 2^24 times too large. */
INLINE vf top_byte(vi word, int which) {
    const int shift = 8 * (IS_BIG_ENDIAN ? which : 3 - which);
    vi moved = i32_shift_left(word, shift);
    if (shift < 24) moved &= i32_splat(0xFF000000);
    return __builtin_convertvector((i32_lanes)moved, vf);
}

INLINE void widen_k_head(lq_type type, const uint8_t *head, float *scales, float *shifts) {
    const lq_gguf_format g = gguf_formats[type];
    const int64_t runs = K_BLOCK / g.run, factor_bytes = bytes_of(LQ_F16, NR);
    const uint8_t *slabs = head + (g.shift_type ? 2 : 1) * factor_bytes;
    prefetch((uintptr_t)head + STREAM_AHEAD,
             2 * factor_bytes + sub_factor_count(type) * g.sub_bits / 8 * NR);
    UNROLLED_FOR (int64_t half = 0; half < 2; half++) {
        const uint8_t *factors = head + half * factor_bytes / 2;
        const vf scale = load_float_vector(LQ_F16, factors) * f32_splat(0x1p-24F);
        const vf shift = load_float_vector(LQ_F16, factors + factor_bytes) * f32_splat(-0x1p-24F);
        UNROLLED_FOR (int64_t step = 0; step < sub_factor_count(type) / 4; step++) {
            const vi word =
                u8_sub(load_fields(g.sub_bits, slabs + half * VECTOR_BYTES, (int64_t)4 * NR, step),
                       u8_splat(g.sub_bias));
            const bool is_shift = 4 * step >= runs;
            float *to = (is_shift ? shifts : scales) + 4 * step % runs * NR + half * LANES;
            UNROLLED_FOR (int64_t i = 0; i < 4; i++)
                f32_store(to + i * NR, top_byte(word, (int)i) * (is_shift ? shift : scale));
        }
    }
}

static void widen_head(const lq_head *head, const uint8_t *from, float *scales, float *shifts) {
#define CASE(type) \
    case type: widen_k_head(type, from, scales, shifts); break;
    switch (head->weights) {
        FOR_EACH_K_TYPE(CASE)
    case LQ_GGUF_MXFP4:
        widen_pairs_of(LQ_GGUF_MXFP4, from, head->blocks, STREAM_AHEAD, scales);
        break;
    case LQ_GGUF_NVFP4:
        widen_pairs_of(LQ_GGUF_NVFP4, from, head->blocks, STREAM_AHEAD, scales);
        break;
    default:
        widen_pairs(head->scale_type, from, head->blocks, STREAM_AHEAD, scales);
        if (head->shift_type)
            widen_pairs(head->shift_type, from + head->shifts_at, head->blocks, STREAM_AHEAD,
                        shifts);
    }
#undef CASE
}

#endif
