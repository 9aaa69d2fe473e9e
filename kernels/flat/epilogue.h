/* Quantising a token's z to int4, while it is in cache. The contract is in flat.h. */
#ifndef LQ_KERNELS_FLAT_EPILOGUE_H
#define LQ_KERNELS_FLAT_EPILOGUE_H

#include "kernels/elementwise/scales.h"
#include "kernels/flat/flat.h"

/* `count` is at least a batch. The last batch may overlap the one before it. */
INLINE float amax_of(const uint8_t *z, int64_t count) {
    vi most[4] = {vi_zero(), vi_zero(), vi_zero(), vi_zero()};
    for (int64_t i = 0; i < count; i += BATCH) {
        const floats values = load_floats(LQ_F32, z + min_i64(i, count - BATCH) * ENTRY_BYTES);
        UNROLLED_FOR (int v = 0; v < 4; v++)
            most[v] = i32_max(most[v], (vi)values.v[v] & i32_splat(F32_MAGNITUDE));
    }
    vi all = i32_max(i32_max(most[0], most[1]), i32_max(most[2], most[3]));
    UNROLLED_FOR (int level = 0; level < __builtin_ctz(LANES); level++)
        all = fold_max(level, all, all, true);
    return ((vf)all)[0];
}

/* Rounds z / scale without a divide, for quotients of magnitude under 63.
 *
 * Floats from 128 to 256 have 16 bits after the point. So z * reciprocal + 192.5 has the rounded
 * quotient, plus a constant, in its high half, and in its low half the distance from the tie below.
 * The sum is less than one step from what a true division would give. We add one more step, and a
 * low half of 2 or more then proves that the division rounds the same way. Otherwise we divide. */
INLINE vi round_quotients(floats z, float scale, vf reciprocal) {
    const float offset = 192.5F + 0x1p-16F;
    floats sums;
    vi near_tie = vi_zero();
    UNROLLED_FOR (int v = 0; v < 4; v++) {
        sums.v[v] = f32_fma(z.v[v], reciprocal, f32_splat(offset));
        near_tie |= u16_subs(u16_splat(2), (vi)sums.v[v]);
    }
    if (RARELY(vi_any(near_tie))) {
        UNROLLED_FOR (int v = 0; v < 4; v++) z.v[v] /= scale;
        return encode_integer(LQ_INT4, z);
    }
    /* Counting from -8, saturation and a minimum clamp the codes. */
    shorts codes = high_shorts(sums);
    UNROLLED_FOR (int v = 0; v < 2; v++)
        codes.v[v] = u16_sub(codes.v[v], u16_splat((int)(bits_of(192 - 8) >> 16)));
    return gather_from_floats(u8_min(pack_unsigned(codes), u8_splat(15)) ^ u8_splat(8));
}

static float quantise_int4(const uint8_t *z, int64_t count, float largest, uint8_t *codes) {
    if (count < BATCH || largest > 60) return 0;
    const float scale = amax_of(z, count) / largest;
    if (!is_regular_scale(scale)) return 0;
    const vf reciprocal = f32_splat(1 / scale);
    for (int64_t i = 0; i < count; i += BATCH) {
        const int64_t first = min_i64(i, count - BATCH);
        store_nibbles(
            codes + bytes_of(LQ_INT4, first),
            round_quotients(load_floats(LQ_F32, z + first * ENTRY_BYTES), scale, reciprocal));
    }
    return scale;
}

#endif
