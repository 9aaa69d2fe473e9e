/* How a panel holds codes of 2 to 8 bits. A step is one unit of each row, with a byte for each code.
 * Eight steps are packed into as many slabs as a code has bits, and each slab is the size of a step.
 * A code's bits stay in the same byte of their slabs, so decoding takes only shifts and masks.
 *
 * Most steps lie whole in a slab, and the others are gathered from the bits that those leave over.
 * With six bits, slabs 0 to 2 have steps 0 to 2 in bits 0-5, and a third of step 3 in bits 6-7. */
#ifndef LQ_KERNELS_PRODUCTS_BIT_FIELDS_H
#define LQ_KERNELS_PRODUCTS_BIT_FIELDS_H

#include "simd/lanes.h"

typedef struct {
    uint8_t slab, first_bit, bits;
} bit_field;

enum { MOST_FIELDS = 3 };

/* By the bits of a code, and its step. A code's fields go from its lowest bits up. */
// clang-format off
static const bit_field bit_fields[9][8][MOST_FIELDS] = {
    [2] = {{{0, 0, 2}}, {{0, 2, 2}}, {{0, 4, 2}}, {{0, 6, 2}},
           {{1, 0, 2}}, {{1, 2, 2}}, {{1, 4, 2}}, {{1, 6, 2}}},
    [3] = {{{0, 0, 3}}, {{0, 3, 3}}, {{0, 6, 2}, {1, 6, 1}}, {{1, 0, 3}},
           {{1, 3, 3}}, {{2, 6, 2}, {1, 7, 1}}, {{2, 0, 3}}, {{2, 3, 3}}},
    [4] = {{{0, 0, 4}}, {{0, 4, 4}}, {{1, 0, 4}}, {{1, 4, 4}},
           {{2, 0, 4}}, {{2, 4, 4}}, {{3, 0, 4}}, {{3, 4, 4}}},
    [5] = {{{0, 0, 5}}, {{1, 0, 5}}, {{0, 5, 3}, {1, 6, 2}}, {{2, 0, 5}},
           {{3, 0, 5}}, {{2, 5, 3}, {3, 6, 2}}, {{4, 0, 5}}, {{4, 5, 3}, {1, 5, 1}, {3, 5, 1}}},
    [6] = {{{0, 0, 6}}, {{1, 0, 6}}, {{2, 0, 6}}, {{0, 6, 2}, {1, 6, 2}, {2, 6, 2}},
           {{3, 0, 6}}, {{4, 0, 6}}, {{5, 0, 6}}, {{3, 6, 2}, {4, 6, 2}, {5, 6, 2}}},
    [8] = {{{0, 0, 8}}, {{1, 0, 8}}, {{2, 0, 8}}, {{3, 0, 8}},
           {{4, 0, 8}}, {{5, 0, 8}}, {{6, 0, 8}}, {{7, 0, 8}}},
};
// clang-format on

/* One vector of a step. `slabs` points to that vector's place in the first slab. */
INLINE vi load_fields(int bits, const uint8_t *slabs, int64_t slab_bytes, int64_t step) {
    if (bits == 8) return vi_in_register(vi_load(slabs + step * slab_bytes));
    vi codes = vi_zero();
    int done = 0;
    UNROLLED_FOR (int i = 0; i < MOST_FIELDS; i++) {
        const bit_field f = bit_fields[bits][step][i];
        if (!f.bits) break;
        const vi slab = vi_in_register(vi_load(slabs + f.slab * slab_bytes));
        codes |= u8_shift_right(slab, f.first_bit - done) & u8_splat(((1 << f.bits) - 1) << done);
        done += f.bits;
    }
    return codes;
}

/* The reverse, for one vector of each of the first `count` steps, which are also slab_bytes apart. */
INLINE void store_fields(int bits, const uint8_t *steps, int count, uint8_t *slabs,
                         int64_t slab_bytes) {
    vi packed[8] = {0};
    UNROLLED_FOR (int64_t step = 0; step < 8; step++) {
        const vi codes = step < count ? vi_load(steps + step * slab_bytes) : vi_zero();
        int done = 0;
        UNROLLED_FOR (int i = 0; i < MOST_FIELDS; i++) {
            const bit_field f = bit_fields[bits][step][i];
            if (!f.bits) break;
            packed[f.slab] |=
                u16_shift_left(codes & u8_splat(((1 << f.bits) - 1) << done), f.first_bit - done);
            done += f.bits;
        }
    }
    UNROLLED_FOR (int64_t i = 0; i < bits; i++) {
        if (i < count * bits / 8) vi_store(slabs + i * slab_bytes, packed[i]);
    }
}

#endif
