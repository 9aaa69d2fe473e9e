/* Taking GGUF's blocks apart into plain arrays, and putting them together again. One function does
 * both, so that each undoes the other. */
#ifndef LQ_CODECS_GGUF_BLOCKS_H
#define LQ_CODECS_GGUF_BLOCKS_H

#include "codecs/gguf.h"
#include "codecs/vector.h"
#include "simd/lanes.h"

/* Up to K_BLOCK elements of a row. Each array can be read as whole vectors. */
typedef struct {
    _Alignas(VECTOR_BYTES) uint8_t codes[K_BLOCK]; /* a byte each, as the file counts them */
    uint8_t factors[64]; /* the scales and then the shifts, in their stored types */
    uint8_t sub_factors[64];
} gguf_parts;

typedef enum { SPLIT, JOIN } gguf_direction;

/* GGUF's fields are 16 or 32 bytes, so wider vectors would be of little use. */
typedef uint8_t sixteen_bytes __attribute__((vector_size(16)));

#define EVERY_BYTE UINT64_C(0x0101010101010101)

/* Copies a field of `bits` bits in each of `count` bytes, which is 16 or at most 8. A field at bit 0
 * clears the others. */
INLINE void copy_field(const uint8_t *from, int from_bit, uint8_t *to, int to_bit, int bits,
                       int count) {
    const uint8_t mask = (1 << bits) - 1;
    if (count == 16) {
        sixteen_bytes field, others = {0};
        memcpy(&field, from, sizeof field);
        if (to_bit) memcpy(&others, to, sizeof others);
        field = others | (field >> from_bit & mask) << to_bit;
        memcpy(to, &field, sizeof field);
    } else {
        uint64_t field = 0, others = 0;
        memcpy(&field, from, count);
        if (to_bit) memcpy(&others, to, count);
        field = others | (field >> from_bit & mask * EVERY_BYTE) << to_bit;
        memcpy(to, &field, count);
    }
}

INLINE void move_field(gguf_direction direction, uint8_t *stored, int stored_bit, uint8_t *numbers,
                       int number_bit, int bits, int count) {
    if (direction == SPLIT)
        copy_field(stored, stored_bit, numbers, number_bit, bits, count);
    else
        copy_field(numbers, number_bit, stored, stored_bit, bits, count);
}

/* Two bytes, whose bits belong to one number each. Each byte is copied to eight places, and place i
 * keeps only bit i: 0x05 becomes 01 00 04 00 and so on. Adding 0x7F carries any such bit to the top
 * of its place. On the way back, multiplying by EVERY_BYTE adds eight places up in a word's top byte. */
INLINE void move_single_bits(gguf_direction direction, uint8_t *stored, uint8_t *numbers, int bit) {
    typedef uint64_t two_words __attribute__((vector_size(16)));
    const sixteen_bytes first = {1, 2, 4, 8, 16, 32, 64, 128};
    const sixteen_bytes second = {0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 8, 16, 32, 64, 128};
    two_words values;
    memcpy(&values, numbers, sizeof values);
    if (direction == SPLIT) {
        const two_words kept = (two_words)((first & stored[0]) | (second & stored[1]));
        values |= (kept + 0x7F * EVERY_BYTE) >> (7 - bit) & EVERY_BYTE << bit;
        memcpy(numbers, &values, sizeof values);
    } else {
        const two_words kept = (values >> bit & EVERY_BYTE) * 0xFF & (two_words)(first | second);
        stored[0] = kept[0] * EVERY_BYTE >> 56;
        stored[1] = kept[1] * EVERY_BYTE >> 56;
    }
}

/* The plane holds the bits of `count` numbers from `bit` up. */
INLINE void move_plane(gguf_direction direction, uint8_t *block, lq_plane plane, uint8_t *numbers,
                       int bit, int count) {
    if (!plane.bits) return;
    const bool is_single_bits = plane.bits == 1 && plane.span == 1;
    const int step = is_single_bits || plane.span > 16 ? 16 : plane.span, levels = 8 / plane.bits;
    UNROLLED_FOR (int i = 0; i < count; i += step) {
        uint8_t *stored =
            block + plane.at + (i / (plane.span * levels) * plane.span + i % plane.span);
        if (is_single_bits)
            move_single_bits(direction, stored, numbers + i, bit);
        else
            move_field(direction, stored, i / plane.span % levels * plane.bits, numbers + i, bit,
                       plane.bits, step);
    }
}

/* Q4_K's and Q5_K's 12 bytes. The first four sub-scales, and the first four sub-shifts, have a byte
 * each. The later ones keep their top two bits above those, and the rest in the last four bytes. */
INLINE void move_six_bit_pairs(gguf_direction direction, uint8_t *stored, uint8_t *numbers) {
    UNROLLED_FOR (int64_t is_shift = 0; is_shift < 2; is_shift++) {
        uint8_t *own = stored + 4 * is_shift, *first = numbers + 8 * is_shift, *later = first + 4;
        move_field(direction, own, 0, first, 0, 6, 4);
        move_field(direction, stored + 8, 4 * (int)is_shift, later, 0, 4, 4);
        move_field(direction, own, 6, later, 4, 2, 4);
    }
}

INLINE void move_bytes(gguf_direction direction, uint8_t *stored, uint8_t *part, size_t count) {
    memcpy(direction == SPLIT ? part : stored, direction == SPLIT ? stored : part, count);
}

/* How many scales a type stores for `cols` elements. */
INLINE int64_t gguf_scale_count(lq_type type, int64_t cols) {
    return has_sub_factors(type) ? 1 : gguf_formats[type].run == 16 ? cols / 16 : cols / 32;
}

INLINE void move_blocks_of(lq_type type, gguf_direction direction, uint8_t *restrict row,
                           int64_t cols, gguf_parts *restrict parts) {
    const lq_gguf_format g = gguf_formats[type];
    const int elements = block_elements_of(type), subs = sub_factor_count(type);
    const int64_t factor_bytes = bytes_of(g.scale_type, gguf_scale_count(type, elements));
    const int64_t blocks = elements == K_BLOCK ? 1 : cols / elements;
    for (int64_t i = 0; i < blocks; i++) {
        uint8_t *block = row + stored_bytes(type, i * elements);
        move_plane(direction, block, g.low, parts->codes + i * elements, 0, elements);
        move_plane(direction, block, g.high, parts->codes + i * elements, g.low.bits, elements);
        move_bytes(direction, block + g.scale_at, parts->factors + i * factor_bytes, factor_bytes);
        if (g.shift_type)
            move_bytes(direction, block + g.shift_at, parts->factors + (blocks + i) * factor_bytes,
                       factor_bytes);
    }
    move_plane(direction, row, g.sub_low, parts->sub_factors, 0, subs);
    move_plane(direction, row, g.sub_high, parts->sub_factors, g.sub_low.bits, subs);
    if (subs && !g.sub_low.bits) move_six_bit_pairs(direction, row + 4, parts->sub_factors);
}

/* `cols` is whole blocks, and at most K_BLOCK. SPLIT doesn't write to the row. */
INLINE void move_blocks(lq_type type, gguf_direction direction, uint8_t *row, int64_t cols,
                        gguf_parts *parts) {
#define CASE(name) \
    case name: move_blocks_of(name, direction, row, cols, parts); break;
    switch (type) {
        FOR_EACH_GGUF_TYPE(CASE)
    default: __builtin_trap();
    }
#undef CASE
}

/* Half of each scale of GGUF's MXFP4 or NVFP4, to go with doubled_e2m1. Each 16-bit lane holds one
 * scale's byte.
 *
 * MXFP4's is 2^(byte - 128), which as a bf16 has the exponent byte - 1. So 128 gives 0x3F80, which
 * is 1. Bytes 0 and 1 give the subnormals 0x20 and 0x40. NVFP4's seven bits, at the top of an f16, are
 * 256 times too small: 0x38, which is 1, gives 0x1C00, which is 2^-8. */
INLINE floats halved_fp4_scales(lq_type type, shorts bytes) {
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        const vi byte = bytes.v[i];
        if (type == LQ_GGUF_MXFP4)
            bytes.v[i] = i16_max(
                u16_subs(u16_shift_left(byte, 7), u16_splat(0x80)),
                u16_add(i16_min(u16_shift_left(byte, 5), u16_splat(0x20)), u16_splat(0x20)));
        else
            bytes.v[i] = u16_shift_left(
                u8_select_equal(byte, u8_splat(0x7F), vi_zero(), byte & u8_splat(0x7F)), 7);
    }
    if (type == LQ_GGUF_MXFP4) return load_floats(LQ_BF16, (const uint8_t *)&bytes);
    floats f = load_floats(LQ_F16, (const uint8_t *)&bytes);
    UNROLLED_FOR (int i = 0; i < 4; i++) f.v[i] *= f32_splat(128);
    return f;
}

#endif
