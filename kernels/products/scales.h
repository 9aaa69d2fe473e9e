/* Widening a panel's scales and shifts to f32. Each product of two factors is exact. */
#ifndef LQ_KERNELS_PRODUCTS_SCALES_H
#define LQ_KERNELS_PRODUCTS_SCALES_H

#include "codecs/float_vector.h"
#include "codecs/gguf_blocks.h"
#include "kernels/products/bit_fields.h"
#include "kernels/products/pairs.h"
#include "kernels/products/strips.h"

/* The type of a head's scales, or for GGUF's MXFP4 and NVFP4 that of the weights, which gives their
 * scales another meaning. */
INLINE lq_type scales_of(const lq_head *head) {
    return head->weights == LQ_GGUF_MXFP4 || head->weights == LQ_GGUF_NVFP4 ? head->weights
                                                                            : head->scale_type;
}

INLINE int64_t scale_pair_bytes(lq_type type) {
    return is_gguf(type) ? BATCH : bytes_of(type, BATCH);
}

/* Two blocks of a panel of such scales. */
INLINE floats load_scales_of(lq_type type, const uint8_t *source) {
    if (!is_gguf(type)) return load_scale_pair(type, source);
    return halved_fp4_scales(
        type, (shorts){{u16_byte(vi_load(source), 0), u16_byte(vi_load(source), 1)}});
}

/* It prefetches as many bytes as it reads, `ahead` bytes further on. */
INLINE void widen_pairs_of(lq_type type, const uint8_t *panel, int64_t blocks, uintptr_t ahead,
                           float *to) {
    for (const float *end = to + blocks * NR; to < end;
         to += BATCH, panel += scale_pair_bytes(type)) {
        prefetch((uintptr_t)panel + ahead, scale_pair_bytes(type));
        store_floats(LQ_F32, (uint8_t *)to, load_scales_of(type, panel));
    }
}

INLINE void widen_pairs(lq_type type, const uint8_t *panel, int64_t blocks, uintptr_t ahead,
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

/* Byte `which` of each 32-bit lane, as a signed number that is 2^24 times too large: the byte 0xFE
 * becomes 0xFE000000, which is -2 * 2^24. That saves the shift that would extend its sign. */
INLINE vf top_byte(vi word, int which) {
    const int shift = 8 * (IS_BIG_ENDIAN ? which : 3 - which);
    vi moved = i32_shift_left(word, shift);
    if (shift < 24) moved &= i32_splat(0xFF000000);
    return i32_to_f32(moved);
}

INLINE void widen_k_head(lq_type type, const uint8_t *head, uintptr_t ahead, float *scales,
                         float *shifts) {
    const lq_gguf_format g = gguf_formats[type];
    const int64_t runs = K_BLOCK / g.run, factor_bytes = bytes_of(LQ_F16, NR);
    const uint8_t *slabs = head + (g.shift_type ? 2 : 1) * factor_bytes;
    prefetch((uintptr_t)head + ahead,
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

/* The one K type that has these codes, if any. */
INLINE lq_type k_type_of(lq_codes codes) {
#define CASE(type) \
    if (gguf_formats[type].codes == codes) return type;
    FOR_EACH_K_TYPE(CASE)
#undef CASE
    return LQ_NO_TYPE;
}

/* Other codes are GGUF's alone. */
INLINE bool has_any_scales(lq_codes codes) {
    return codes == CODES_INT8 || codes == CODES_INT4 || codes == CODES_E2M1;
}

/* Widens the head of any weights that have these codes. */
INLINE void widen_head_of(lq_codes codes, bool has_shifts, const lq_head *head, const uint8_t *from,
                          uintptr_t ahead, float *scales, float *shifts) {
    const lq_type k_type = k_type_of(codes);
    if (k_type && (head->weights == k_type || gguf_formats[k_type].run == SHORT_RUN)) {
        widen_k_head(k_type, from, ahead, scales, shifts);
    } else if (codes == CODES_E2M1 && head->weights == LQ_GGUF_MXFP4) {
        widen_pairs_of(LQ_GGUF_MXFP4, from, head->blocks, ahead, scales);
    } else if (codes == CODES_E2M1 && head->weights == LQ_GGUF_NVFP4) {
        widen_pairs_of(LQ_GGUF_NVFP4, from, head->blocks, ahead, scales);
    } else {
        for (int is_shift = 0; is_shift <= has_shifts; is_shift++) {
            const lq_type type = is_shift ? head->shift_type : head->scale_type;
            const uint8_t *source = is_shift ? from + head->shifts_at : from;
            float *to = is_shift ? shifts : scales;
            if (has_any_scales(codes))
                widen_pairs(type, source, head->blocks, ahead, to);
            else
                widen_pairs_of(LQ_F16, source, head->blocks, ahead, to);
        }
    }
}

#endif
