/* NVFP4's plain rule. Like the other quantisers, it reads each piece twice: for its scales, and then
 * from cache for its codes. */
#include "codecs/f16.h"
#include "kernels/amax.h"
#include "kernels/batch.h"
#include "kernels/search/encode.h"
#include "kernels/search/entries.h"

/* ---- Scales ---- */

/* Folds a batch into one vector, in which each 16 bytes hold the maxima of one block. */
INLINE vi fold_batch(const uint8_t *x, bool wide) {
    const vi magnitude = wide ? i32_splat(F32_MAGNITUDE) : u16_splat(0x7FFF);
    const int vectors = wide ? 4 : 2;
    vi v[4];
    UNROLLED for (int64_t i = 0; i < vectors; i++) v[i] = vi_load(x + i * VECTOR_BYTES) & magnitude;
    const vi first = fold_max(2, v[0], v[1], wide);
    return wide ? fold_max(2, first, fold_max(2, v[2], v[3], wide), wide) : first;
}

/* The amax of LANES blocks, which fill four batches. */
INLINE vf amax_of_blocks(lq_type from, const uint8_t *x) {
    const bool wide = from == LQ_F32;
    vi v[4];
    UNROLLED for (int64_t i = 0; i < 4; i++) v[i] = fold_batch(x + bytes_of(from, i * BATCH), wide);
    vi most = gather_from_floats(
        fold_max(1, fold_max(0, v[0], v[1], wide), fold_max(0, v[2], v[3], wide), wide));
    if (wide) return (vf)most;
    most = i16_max(most, i32_shift_left(most, 16)) & i32_splat(0xFFFF0000);
    return from == LQ_F16 ? widen_f16_magnitudes(i32_shift_right(most, 16)) : (vf)most;
}

/* piece_amax, but quicker for blocks as narrow as these. */
INLINE void find_amax(lq_type from, const piece *p, float *amax) {
    const int64_t cols = p->tile.cols, whole = cols - cols % (LANES * NV_BLOCK);
    if (!whole || p->block.width != NV_BLOCK) {
        piece_amax(p, amax);
        return;
    }
    for (int64_t row = 0; row < p->tile.rows; row++, amax += p->blocks_across) {
        const uint8_t *x = p->tile.x + row * p->tile.x_stride;
        for (int64_t block = 0; block < whole / NV_BLOCK; block += LANES)
            f32_store(amax + block, amax_of_blocks(from, x + bytes_of(from, block * NV_BLOCK)));
        if (whole == cols) continue;
        const lq_tile rest = sub_tile(&p->tile, row, 1, whole, cols - whole);
        row_block_amax(&rest, NV_BLOCK, amax + whole / NV_BLOCK);
    }
    fill_slack(amax, 0);
}

/* Writes the e4m3 scales of `count` blocks. Returns whether the blocks are all finite, and all have
 * an amax that is 0 or at least `least_amax`. */
static bool encode_scales(const float *amax, int64_t count, float g, float least_amax,
                          uint8_t *scales) {
    const vi largest_finite = i32_splat(F32_INFINITY - 1), magnitude = i32_splat(F32_MAGNITUDE);
    const vi nan_code = u8_splat(format_of(LQ_E4M3).nan_code);
    vi least = magnitude, most = vi_zero();
    for (int64_t first = 0; first < count; first += BATCH) {
        const floats blocks = load_floats(LQ_F32, (const uint8_t *)(amax + first));
        floats wanted;
        UNROLLED for (int i = 0; i < 4; i++) {
            wanted.v[i] = blocks.v[i] / format_of(LQ_E2M1).largest / g;
            most = i32_max(most, (vi)blocks.v[i]);
            /* Subtracting one sends zero to the top, so that the minimum passes over it. */
            least = i32_min(least, i32_sub((vi)blocks.v[i], i32_splat(1)) & magnitude);
        }
        vi codes = encode(LQ_E4M3, ROUND_NEAREST, wanted, saturating_limit(LQ_E4M3));
        codes = i8_max(codes, u8_splat(1)); /* 2^-9 */
        if (RARELY(vi_any(i32_greater(most, largest_finite)))) {
            /* Infinity times zero is NaN too. */
            UNROLLED for (int i = 0; i < 4; i++) wanted.v[i] = blocks.v[i] * 0;
            codes = vi_select(nan_bytes(wanted), nan_code, codes);
        }
        vi_store(scales + first, is_finite(g) ? codes : nan_code);
    }
    return !vi_any(i32_greater(most, largest_finite) |
                   i32_greater((vi)f32_splat(least_amax), least));
}

INLINE floats divisors_of(const uint8_t *scales, float g) {
    floats divisors = load_batch(LQ_E4M3, scales);
    UNROLLED for (int i = 0; i < 4; i++) divisors.v[i] *= g;
    return divisors;
}

/* ---- Codes for f16 and bf16, with no floating point per element ----
 *
 * An e2m1 magnitude counts how many of the ties 0.25, 0.75, 1.25, 1.75, 2.5, 3.5 and 5 the quotient
 * has passed. For each e4m3 scale we find where x passes them, and then compare x's bits. The last
 * five ties are 1.25 and 1.75 times powers of two, and doubling a normal float adds a constant to its
 * bits. So a subtraction and a shift count each of those two series at once. */

enum { SCALE_CODES = 128, SINGLE_TIES = 2, TIES = 4 };

/* Bits of x, in both halves of each entry: the last magnitude before a single tie, or half the first
 * magnitude past the start of a series. */
typedef struct {
    _Alignas(CACHE_LINE) uint32_t at[TIES][SCALE_CODES];
} tie_table;

/* The bits of the least magnitude whose quotient rounds to the code above `tie`. That is the float
 * nearest to tie * divisor, or else the next. */
INLINE floats first_past(lq_type from, floats divisors, float tie, bool rounds_up) {
    uint8_t narrow[BATCH * sizeof(uint16_t)];
    floats products;
    UNROLLED for (int i = 0; i < 4; i++) products.v[i] = divisors.v[i] * tie;
    store_floats(from, narrow, products);
    const floats nearest = load_floats(from, narrow);
    floats bits = load_floats(LQ_BF16, narrow);
    UNROLLED for (int i = 0; i < 4; i++) {
        const vi quotient = (vi)(nearest.v[i] / divisors.v[i]);
        const vi falls_short = i32_greater(i32_splat(bits_of(tie) + !rounds_up), quotient);
        bits.v[i] = (vf)i32_sub(i32_shift_right((vi)bits.v[i], 16), falls_short);
    }
    return bits;
}

INLINE void find_ties(lq_type from, float g, tie_table *table) {
    static const float ties[TIES] = {0.25F, 0.75F, 1.25F, 1.75F};
    uint8_t codes[SCALE_CODES];
    for (int code = 0; code < SCALE_CODES; code++) codes[code] = (uint8_t)code;
    for (int first = 0; first < SCALE_CODES; first += BATCH) {
        const floats divisors = divisors_of(codes + first, g);
        for (int t = 0; t < TIES; t++) {
            const floats past = first_past(from, divisors, ties[t], t % 2); /* ties go to even */
            const vi step = u16_splat(t < SINGLE_TIES ? 1 : 1 << format_of(from).mantissa_bits);
            UNROLLED for (int64_t i = 0; i < 4; i++) {
                const vi twice = (vi)past.v[i] | i32_shift_left((vi)past.v[i], 16);
                vi_store(table->at[t] + first + i * LANES, u16_subs(twice, step));
            }
        }
    }
}

/* A tie for each element of a batch's first or second vector. */
INLINE vi tie_for(const uint32_t *by_scale, const uint8_t *scales, int vector) {
    const int first = vector * (BATCH / 2) / NV_BLOCK;
    const vi tie = i32_splat(by_scale[scales[first]]);
    return BATCH / 2 > NV_BLOCK ? vi_halves(tie, i32_splat(by_scale[scales[first + 1]])) : tie;
}

INLINE vi count_ties(lq_type from, const uint8_t *source, const tie_table *table,
                     const uint8_t *scales) {
    typedef int16_t lanes __attribute__((vector_size(VECTOR_BYTES)));
    const shorts x = load_shorts(source);
    shorts counts;
    UNROLLED for (int v = 0; v < 2; v++) {
        const vi magnitudes = x.v[v] & u16_splat(0x7FFF);
        vi count = vi_zero();
        UNROLLED for (int t = TIES - 1; t >= 0; t--) {
            const vi tie = tie_for(table->at[t], scales, v);
            if (t < SINGLE_TIES)
                count = u16_sub(count, (vi)((lanes)magnitudes > (lanes)tie));
            else
                count = u16_add(count, u16_shift_right(u16_subs(magnitudes, tie),
                                                       format_of(from).mantissa_bits));
        }
        counts.v[v] = count;
    }
    const vi signs = u16_shift_right(pack_signs(x) & u8_splat(0x80), 4);
    return gather_from_shorts(u8_min(pack_unsigned(counts), saturating_limit(LQ_E2M1)) | signs);
}

INLINE void encode_by_ties(lq_type from, const piece *p, const tie_table *table,
                           const uint8_t *scales) {
    const operands ops = operands_of(p, NULL);
    stream_slot slot;
    for (int64_t row = 0; row < p->tile.rows; row++) {
        cursor at = start_of_row(&p->tile, &ops, row);
        const uint8_t *scale = scales + row * p->blocks_across;
        int64_t left = p->tile.cols;
        for (; left >= BATCH; left -= BATCH, scale += BATCH / NV_BLOCK) {
            const vi codes = count_ties(from, at.x, table, scale);
            store_nibbles(begin_batch(&at, from, LQ_E2M1, &slot), codes);
            end_batch(&at, from, LQ_E2M1, &slot, BATCH);
        }
        if (!left) continue;
        uint8_t padded[BATCH * sizeof(uint16_t)] = {0};
        memcpy(padded, at.x, (size_t)bytes_of(from, left));
        store_nibbles(padded, count_ties(from, padded, table, scale));
        memcpy(at.y, padded, (size_t)bytes_of(LQ_E2M1, left));
    }
}

/* ---- The kernel ---- */

INLINE void quantise(lq_type from, const lq_tile *tile, float g, lq_grid scale) {
    _Alignas(CACHE_LINE) float amax[MOST_BLOCKS + SLACK], divisors[MOST_BLOCKS + SLACK];
    _Alignas(CACHE_LINE) uint8_t scales[MOST_BLOCKS + SLACK];
    tie_table table;
    piece p = plan_two_passes(tile, (lq_block){1, NV_BLOCK}, scale);
    /* Counting ties needs divisors that are finite, and normal in x's type. A divisor is over half of
     * amax / 6, unless it is the largest, 448 * g. */
    const float least_normal = float_of(power_of_two(1 - format_of(from).bias));
    const bool has_ties = from != LQ_F32 && p.block.width == NV_BLOCK && g >= LEAST_TENSOR_SCALE &&
                          448 * g >= least_normal && is_finite(448 * g);
    if (has_ties) find_ties(from, g, &table);
    while (next_piece(&p)) {
        const int64_t count = block_count(&p);
        find_amax(from, &p, amax);
        const bool regular = encode_scales(amax, count, g, 12 * least_normal, scales);
        memset(scales + count, 1, SLACK);
        store_factors(&p, scale, scales, 1);
        if (has_ties && regular) {
            encode_by_ties(from, &p, &table, scales);
            continue;
        }
        for (int64_t i = 0; i < count; i += BATCH)
            store_floats(LQ_F32, (uint8_t *)(divisors + i), divisors_of(scales + i, g));
        fill_slack(divisors + count, 1);
        encode_quotients(&p, divisors);
    }
    if (tile->stream) finish_streaming();
}

void PER_TIER(lq_nv_quant_tile)(const lq_tile *tile, float tensor_scale, lq_grid scale) {
    if (tile->from == LQ_BF16)
        quantise(LQ_BF16, tile, tensor_scale, scale);
    else if (tile->from == LQ_F16)
        quantise(LQ_F16, tile, tensor_scale, scale);
    else
        quantise(LQ_F32, tile, tensor_scale, scale);
}
