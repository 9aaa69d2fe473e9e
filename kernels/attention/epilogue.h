/* Merging the tiles' sums, and turning them into y. */
#ifndef LQ_KERNELS_ATTENTION_EPILOGUE_H
#define LQ_KERNELS_ATTENTION_EPILOGUE_H

#include "codecs/vector.h"
#include "kernels/attention/softmax.h"

/* The numbers after these may be another thread's. */
INLINE vf load_numbers(const float *numbers, int64_t count) {
    return count == LANES ? f32_load(numbers) : (vf)vi_load_partial(numbers, count * 4);
}

static void merge_sums(lq_attention_sums to, lq_attention_sums tile, int64_t count,
                       int64_t v_size) {
    const int64_t pitch = sums_pitch(v_size), vectors = 2 * divide_up(v_size, WORDS);
    for (int64_t first = 0; first < count; first += LANES) {
        const int64_t lanes = min_i64(count - first, LANES);
        const vf old_maxima = load_numbers(to.maxima + first, lanes);
        const vf new_maxima = load_numbers(tile.maxima + first, lanes);
        const vf maxima = f32_max(old_maxima, new_maxima);
        vf shares[2] = {old_maxima - maxima, new_maxima - maxima};
        f32_exps(2, shares);
        const vf totals = f32_fma(load_numbers(to.totals + first, lanes), shares[0],
                                  load_numbers(tile.totals + first, lanes) * shares[1]);
        for (int64_t i = 0; i < lanes; i++) {
            const int64_t query = first + i;
            if (tile.totals[query] == 0) continue;
            to.maxima[query] = maxima[i];
            to.totals[query] = totals[i];
            const vf old_share = f32_splat(shares[0][i]), new_share = f32_splat(shares[1][i]);
            vf *sums = (vf *)(to.values + query * pitch);
            const vf *added = (const vf *)(tile.values + query * pitch);
            for (int64_t j = 0; j < vectors; j += 2)
                UNROLLED_FOR (int k = 0; k < 2; k++)
                    sums[j + k] = f32_fma(sums[j + k], old_share, added[j + k] * new_share);
        }
    }
}

/* Pairing the rows of a quantised v sent each vector's words to two vectors of sums, four at a time
 * in turn. */
INLINE void put_in_order(bool is_ordered, const vf *sums, vf *ordered) {
    if (is_ordered) {
        UNROLLED_FOR (int i = 0; i < 2; i++) ordered[i] = sums[i];
        return;
    }
#if defined(LQ_AVX512)
    UNROLLED_FOR (int i = 0; i < 2; i++) {
        const vi order =
            i32_add(_mm512_setr_epi32(0, 1, 2, 3, 16, 17, 18, 19, 4, 5, 6, 7, 20, 21, 22, 23),
                    i32_splat(8 * i));
        ordered[i] = _mm512_permutex2var_ps(sums[0], order, sums[1]);
    }
#else
    vi pieces[2] = {(vi)sums[0], (vi)sums[1]};
    transpose_sixteens(pieces, 1);
    UNROLLED_FOR (int i = 0; i < 2; i++) ordered[i] = (vf)pieces[i];
#endif
}

INLINE void write_row(lq_type type, bool is_ordered, const vf *sums, int64_t size, vf factor,
                      uint8_t *target) {
    for (int64_t at = 0; at < size; at += BATCH, sums += 4) {
        floats y;
        put_in_order(is_ordered, sums, y.v);
        put_in_order(is_ordered, at + WORDS < size ? sums + 2 : sums, y.v + 2);
        /* Adding 0 hides the sign of a sum of zeros, which a skipped block could change. */
        UNROLLED_FOR (int i = 0; i < 4; i++) y.v[i] = f32_fma(y.v[i], factor, f32_splat(0));
        uint8_t padded[BATCH * sizeof(float)];
        const bool is_whole = at + BATCH <= size;
        store_floats(type, is_whole ? target + bytes_of(type, at) : padded, y);
        if (!is_whole)
            memcpy(target + bytes_of(type, at), padded, (size_t)bytes_of(type, size - at));
    }
}

static void write_rows(lq_attention_sums sums, int64_t count, int64_t v_size, lq_type v_type,
                       lq_type type, uint8_t *const *targets) {
    for (int64_t i = 0; i < count; i++) {
        const vf *row = (const vf *)(sums.values + i * sums_pitch(v_size));
        const vf factor = f32_splat(1 / SUMS_FACTOR / FULL_SCALE / FULL_SCALE / sums.totals[i]);
        if (type == LQ_F32) write_row(LQ_F32, is_float(v_type), row, v_size, factor, targets[i]);
        if (type == LQ_F16) write_row(LQ_F16, is_float(v_type), row, v_size, factor, targets[i]);
        if (type == LQ_BF16) write_row(LQ_BF16, is_float(v_type), row, v_size, factor, targets[i]);
    }
}

#endif
