#include "kernels/elementwise/mxfp4.h"

#include "codecs/lookup/mxfp4.h"
#include "kernels/elementwise/batch.h"

enum { BLOCK_BYTES = 2 * MX_BLOCK, GROUP_BYTES = LANES * BLOCK_BYTES };

/* What finding a group's scales leaves for encoding it. */
typedef struct {
    _Alignas(VECTOR_BYTES) uint8_t doubled[GROUP_BYTES];
    uint32_t biases[LANES];
} group;

/* Fills in `doubled`, and returns each block's amax as the bits of an f32. */
INLINE vi read_group(const uint8_t *x, group *g) {
    vi maxima[LANES];
    UNROLLED_FOR (int64_t block = 0; block < LANES; block++) {
        UNROLLED_FOR (int64_t at = 0; at < BLOCK_BYTES; at += VECTOR_BYTES) {
            const vi doubled = doubled_magnitudes(vi_load(x + block * BLOCK_BYTES + at));
            vi_store(g->doubled + block * BLOCK_BYTES + at, doubled);
            maxima[block] = at ? u16_max(maxima[block], doubled) : doubled;
        }
    }
    const vi most = u16_shift_right(fold_all_max(maxima, false), 1);
    return u16_max(most, i32_shift_left(most, 16)) & i32_splat(0xFFFF0000);
}

/* Two batches go at a time, so the cursor moves as it would for types that are twice as wide. */
INLINE void encode_group(const group *g, cursor *at) {
    UNROLLED_FOR (int64_t first = 0; first < MXFP4_GROUP; first += 2 * BATCH) {
        stream_slot slot;
        uint8_t *target = begin_batch(at, LQ_F32, LQ_INT8, &slot);
        vi codes[2];
        UNROLLED_FOR (int64_t i = 0; i < 2; i++) {
            const int64_t col = first + i * BATCH;
            const shorts bias = {{i32_splat(g->biases[col / MX_BLOCK]),
                                  i32_splat(g->biases[(col + BATCH / 2) / MX_BLOCK])}};
            const shorts x = load_shorts(at->x + bytes_of(LQ_BF16, i * BATCH));
            codes[i] = encode_mxfp4(x, load_shorts(g->doubled + bytes_of(LQ_BF16, col)), bias);
        }
        vi_store(target, pack_nibbles(codes[0], codes[1]));
        end_batch(at, LQ_F32, LQ_INT8, &slot, BATCH);
    }
}

/* Writes a group's scales, and prepares to encode it. False if its amax is too large. */
INLINE bool prepare_group(const uint8_t *x, uint32_t addend, uint8_t *scales, group *g) {
    const vi amax = read_group(x, g), least = i32_splat(SUBNORMAL_BINADES);
    const vi sums = i32_max(i32_add(amax, i32_splat(addend)), vi_zero());
    const vi codes =
        gather_from_floats(pack_unsigned(high_shorts((floats){{(vf)i32_shift_right(sums, 7)}})));
    memcpy(scales, &codes, LANES);

    vi exponents = i32_shift_right(sums, 23);
    const vi too_large = i32_greater(amax, i32_splat(power_of_two(125) - 1));
    if (RARELY(vi_any(too_large | (i32_greater(least, exponents) & amax)))) {
        if (vi_any(too_large)) return false;
        for (int64_t at = 0; at < GROUP_BYTES; at += VECTOR_BYTES)
            vi_store(g->doubled + at, doubled_magnitudes(as_if_normal(vi_load(x + at))));
        exponents = i32_add(exponents, least);
    }
    /* Only a block of zeros can still be under `least`, and any scale suits that. */
    vi_store(g->biases, mxfp4_bias(i32_max(exponents, least)));
    return true;
}

/* A group is encoded after the next one has been prepared, which hides the wait for its scales. */
int64_t quantise_mxfp4_groups(const lq_tile *row, uint32_t addend, int64_t ahead, uint8_t *scales) {
    if (!HAS_LOOKUP) return 0;
    group groups[2];
    const uint8_t *const x = row->x;
    const int64_t count = row->cols / MXFP4_GROUP;
    cursor at = start_of_row(row, &(operands){.ahead = ahead}, 0);
    for (int64_t i = 0;; i++) {
        const bool is_ready =
            !RARELY(i == count) &&
            prepare_group(x + i * GROUP_BYTES, addend, scales + i * LANES, &groups[i & 1]);
        if (!RARELY(i == 0)) encode_group(&groups[(i - 1) & 1], &at);
        if (RARELY(!is_ready)) return i * MXFP4_GROUP;
    }
}
