/* One tier's row decoders. Each type has two passes over a block. The first measures the rows, and
 * gives each a scale and a factor. The second turns the elements into words by that factor. */
#include "codecs/f16.h"
#include "codecs/float_vector.h"
#include "kernels/attention/attention.h"
#include "simd/reduce.h"
#include "simd/words.h"
#if HAS_LOOKUP
#include "codecs/lookup/significands.h"
#endif

enum { GGUF_BLOCK = 32, GGUF_CODES_AT = 2, MOST_STEP_VECTORS = 4 };

typedef struct {
    const uint8_t *data;
    const int64_t *offsets;
    int64_t size;
    float full_scale;
    vi *words;
    float *scales;
    /* For each row, a float or a repeated integer. GGUF's types have one for each of its blocks. */
    uint32_t (*factors)[BLOCK_ROWS];
} decoding;

INLINE bool is_float8(lq_type type) { return type == LQ_E4M3 || type == LQ_HIF8; }

/* The vectors of words that one step along a row gives. */
INLINE int64_t step_vectors(lq_type type) {
    return is_float(type) ? 1 : is_gguf(type) ? GGUF_BLOCK / WORDS : 2;
}

INLINE int64_t step_elements(lq_type type) { return step_vectors(type) * WORDS; }

/* The place in the block for the words from element `at` of a row. */
INLINE vi *words_at(const decoding *d, int64_t row, int64_t at) {
    return d->words + at * (BLOCK_ROWS / WORDS) + row;
}

/* A vector of a row's stored bytes from element `at` on, with zeros past its end. */
INLINE vi load_stored(lq_type type, const decoding *d, int64_t row, int64_t at, bool is_whole) {
    const uint8_t *source = d->data + bytes_of(type, at) + d->offsets[row];
    if (is_whole) return vi_load(source);
    return at < d->size ? vi_load_up_to(source, bytes_of(type, d->size - at)) : vi_zero();
}

/* ---- The first pass ---- */

/* The portable tier has no fast look-up, and takes the 8-bit floats through bf16. */
INLINE lq_type staged_type(lq_type type) { return is_float8(type) && !HAS_LOOKUP ? LQ_BF16 : type; }

INLINE reduction maximum_for(lq_type type) {
    return type == LQ_F32 ? I32_MAX : is_float(staged_type(type)) ? I16_MAX : U8_MAX;
}

/* Gives one step's magnitudes as bits, or its exponents. All but f32 leave what they have read
 * where the words will go, as rows that are 4 KiB apart would not stay in the level-1 cache. */
INLINE vi stage(lq_type type, const decoding *d, int64_t row, int64_t at, bool is_whole) {
    vi *staged = words_at(d, row, at);
    const vi stored = load_stored(type, d, row, at, is_whole);
    if (type == LQ_F32)
        return i32_max(stored & i32_splat(F32_MAGNITUDE),
                       load_stored(type, d, row, at + LANES, is_whole) & i32_splat(F32_MAGNITUDE));
    if (is_float(type)) {
        *staged = stored;
        return stored & u16_splat(0x7FFF);
    }
#if HAS_LOOKUP
    const significand_form form = split_float8(type, spread_for_shorts(stored));
    staged[0] = form.significand;
    staged[BLOCK_ROWS] = form.exponent;
    return form.exponent;
#else
    const shorts values = decode_to_bf16(type, stored);
    staged[0] = values.v[0];
    staged[BLOCK_ROWS] = values.v[1];
    return i16_max(values.v[0] & u16_splat(0x7FFF), values.v[1] & u16_splat(0x7FFF));
#endif
}

/* Stages LANES rows, and gives the largest of each in its lane. */
INLINE vi stage_rows(lq_type type, const decoding *d, int64_t first) {
    const reduction how = maximum_for(type);
    vi largest[LANES];
    UNROLLED_FOR (int i = 0; i < LANES; i++) largest[i] = vi_zero();
    int64_t at = 0;
    for (; at + step_elements(type) <= d->size; at += step_elements(type)) {
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            largest[i] = combine(how, largest[i], stage(type, d, first + i, at, true));
    }
    if (at < d->size) {
        vi tails[LANES];
        for (int i = 0; i < LANES; i++) tails[i] = stage(type, d, first + i, at, false);
        UNROLLED_FOR (int i = 0; i < LANES; i++) largest[i] = combine(how, largest[i], tails[i]);
    }
    vi most = reduce_each(how, largest);
    if (how == I32_MAX) return most;
    most = combine(how, most, i32_shift_right(most, 16));
    if (how == I16_MAX) return most & i32_splat(0xFFFF);
    return u8_max(most, i32_shift_right(most, 8)) & i32_splat(0xFF);
}

/* Tiny magnitudes are raised, so that a full scale divided by them is finite. Zero stays. */
INLINE vf raised(vi magnitudes) { return (vf)i32_max(magnitudes, i32_splat(power_of_two(-112))); }

INLINE void measure_floats(lq_type type, const decoding *d, int64_t first, vi largest) {
    if (type == LQ_F16) largest = (vi)widen_f16_magnitudes(largest);
    if (type == LQ_BF16) largest = i32_shift_left(largest, 16);
    const vf scales = raised(largest);
    f32_store(d->factors[0] + first, d->full_scale / scales);
    vi_store(d->scales + first, (vi)scales & i32_greater(largest, vi_zero()));
}

#if HAS_LOOKUP
/* A row's largest exponent becomes TOP_EXPONENT, and then a significand of 120 becomes 7680. */
enum { TOP_EXPONENT = 13 };

INLINE void measure_float8(lq_type type, const decoding *d, int64_t first, vi exponents) {
    const vi shift = u8_sub(i32_splat(TOP_EXPONENT), exponents);
    const vi twice = shift | i32_shift_left(shift, 8);
    vi_store(d->factors[0] + first, join_low_words(twice, twice));
    const vi unit = i32_add(i32_shift_left(exponents, 23),
                            i32_splat(power_of_two(least_exponent_of(type) - 6)));
    const vi is_not_finite = i32_greater(exponents, i32_splat(NOT_FINITE_EXPONENT - 1));
    f32_store(d->scales + first, (vf)(unit | is_not_finite) * (float)FULL_SCALE);
}
#endif

/* A block's factor is its scale, as a fraction of the row's largest. */
INLINE void measure_gguf(lq_type type, const decoding *d) {
    const int64_t blocks = d->size / GGUF_BLOCK;
    uint16_t stored[MOST_HEAD_SIZE / GGUF_BLOCK][BLOCK_ROWS];
    for (int64_t block = 0; block < blocks; block++) {
        const uint8_t *start = d->data + block * format_of(type).block_bytes;
        UNROLLED_FOR (int64_t row = 0; row < BLOCK_ROWS; row++)
            memcpy(&stored[block][row], start + d->offsets[row], sizeof(uint16_t));
    }
    for (int64_t first = 0; first < BLOCK_ROWS; first += LANES) {
        vi largest = vi_zero();
        for (int64_t block = 0; block < blocks; block++) {
            const vf scales = load_float_vector(LQ_F16, (const uint8_t *)(stored[block] + first));
            largest = i32_max(largest, (vi)scales & i32_splat(F32_MAGNITUDE));
        }
        const vf to_factor = (float)FULL_SCALE / raised(largest);
        for (int64_t block = 0; block < blocks; block++) {
            const vi factors = round_to_low_words(
                load_float_vector(LQ_F16, (const uint8_t *)(stored[block] + first)), to_factor);
            vi_store(d->factors[block] + first, join_low_words(factors, factors));
        }
        f32_store(d->scales + first, (vf)largest * (type == LQ_Q8_0 ? 128.0F : 8.0F));
    }
}

enum { INT8_SHIFT = 6 };

INLINE void measure(lq_type type, const decoding *d) {
    if (is_gguf(type)) {
        measure_gguf(type, d);
        return;
    }
    for (int64_t first = 0; first < BLOCK_ROWS; first += LANES) {
        if (type == LQ_INT8)
            f32_store(d->scales + first, f32_splat((float)FULL_SCALE / (1 << INT8_SHIFT)));
        else if (is_float(staged_type(type)))
            measure_floats(staged_type(type), d, first, stage_rows(type, d, first));
#if HAS_LOOKUP
        else
            measure_float8(type, d, first, stage_rows(type, d, first));
#endif
    }
}

/* ---- The second pass ---- */

typedef struct {
    vi v[MOST_STEP_VECTORS];
} step_words;

INLINE vi factor_of(const decoding *d, int64_t block, int64_t row) {
    return i32_load_splat((const uint8_t *)&d->factors[block][row]);
}

INLINE vi float_words(lq_type type, const decoding *d, int64_t row, int64_t at, bool is_whole) {
    const uint8_t *staged = (const uint8_t *)words_at(d, row, at);
    vi halves[2];
    UNROLLED_FOR (int64_t i = 0; i < 2; i++) {
        const vf values = type == LQ_F32 ? (vf)load_stored(type, d, row, at + i * LANES, is_whole)
                                         : load_float_vector(type, staged + i * VECTOR_BYTES / 2);
        halves[i] = round_to_low_words(values, (vf)factor_of(d, 0, row));
    }
    return low_words_in_order(halves[0], halves[1]);
}

/* The significand, as a high byte, is multiplied by 2^exponent / 2^15. That power is looked up a
 * byte at a time, and a negative exponent looks up 0. */
INLINE step_words float8_words(const decoding *d, int64_t row, int64_t at) {
    static const uint8_t low_bytes[16] = {1, 2, 4, 8, 16, 32, 64, 128};
    static const uint8_t high_bytes[16] = {[8] = 1, 2, 4, 8, 16, 32};
    const vi *staged = words_at(d, row, at);
    const vi exponents = u8_add(staged[BLOCK_ROWS], factor_of(d, 0, row));
    const shorts significands = interleave(vi_zero(), staged[0]);
    const shorts powers = interleave(lookup16(table16(low_bytes), exponents),
                                     lookup16(table16(high_bytes), exponents));
    return (step_words){{i16_multiply_fraction(significands.v[0], powers.v[0]),
                         i16_multiply_fraction(significands.v[1], powers.v[1])}};
}

/* With the code at the top of its word, the product is within the factor. */
INLINE vi gguf_words(lq_type type, const decoding *d, int64_t row, int64_t block, int64_t first) {
    const uint8_t *codes =
        d->data + block * format_of(type).block_bytes + GGUF_CODES_AT + d->offsets[row];
    vi at_top;
    if (type == LQ_Q8_0)
        at_top = load_high_bytes(codes + first);
    else /* flipping the top bit takes 8 from the code */
        at_top = (load_high_nibbles(codes, first) & u16_splat(0xF000)) ^ u16_splat(0x8000);
    return i16_multiply_fraction(at_top, factor_of(d, block, row));
}

INLINE step_words words_of(lq_type type, const decoding *d, int64_t row, int64_t at,
                           bool is_whole) {
    if (is_float8(staged_type(type))) return float8_words(d, row, at);
    step_words words;
    UNROLLED_FOR (int64_t i = 0; i < step_vectors(type); i++) {
        if (is_gguf(type)) {
            words.v[i] = gguf_words(type, d, row, (int64_t)((uint64_t)at / GGUF_BLOCK), i * WORDS);
        } else if (type == LQ_INT8) {
            const vi codes = spread_for_shorts(load_stored(type, d, row, at, is_whole));
            words.v[i] = i16_shift_right(interleave(vi_zero(), codes).v[i], 8 - INT8_SHIFT);
        } else {
            words.v[i] = float_words(staged_type(type), d, row, at + i * WORDS, is_whole);
        }
    }
    return words;
}

INLINE void convert_step(lq_type type, const decoding *d, int64_t at, bool is_whole, bool zipped,
                         lq_prefetcher *ahead, bool looks_ahead) {
    enum { HALF = BLOCK_ROWS / 2 };
    for (int64_t row = 0; row < HALF; row++) {
        if (looks_ahead) look_ahead(ahead, 2 * stored_bytes(type, step_elements(type)));
        const step_words a = words_of(type, d, row, at, is_whole);
        const step_words b = words_of(type, d, row + HALF, at, is_whole);
        UNROLLED_FOR (int64_t i = 0; i < step_vectors(type); i++) {
            vi *target = words_at(d, row, at + i * WORDS);
            target[0] = zipped ? zip_units(2, a.v[i], b.v[i], false) : a.v[i];
            target[HALF] = zipped ? zip_units(2, a.v[i], b.v[i], true) : b.v[i];
        }
    }
}

INLINE void convert(lq_type type, const decoding *d, bool zipped, lq_prefetcher *ahead) {
    const bool reads_elements = type == LQ_F32 || type == LQ_INT8;
    lq_prefetcher cursor = ahead ? *ahead : (lq_prefetcher){0};
    for (int64_t at = 0; at < d->size; at += step_elements(type)) {
        if (reads_elements && at + step_elements(type) > d->size)
            convert_step(type, d, at, false, zipped, &cursor, ahead);
        else if (zipped)
            convert_step(type, d, at, true, true, &cursor, ahead);
        else
            convert_step(type, d, at, true, false, &cursor, ahead);
    }
    if (ahead) *ahead = cursor;
}

/* ---- Both ---- */

INLINE void decode_from(lq_type type, const lq_stored_rows *rows, lq_role role, lq_integer_rows *to,
                        lq_prefetcher *ahead) {
    uint32_t factors[MOST_HEAD_SIZE / GGUF_BLOCK][BLOCK_ROWS];
    const decoding d = {.data = rows->data,
                        .offsets = rows->offsets,
                        .size = rows->size,
                        .full_scale = role == ROLE_QUERIES ? QUERY_FULL_SCALE : FULL_SCALE,
                        .words = (vi *)to->words,
                        .scales = to->scales,
                        .factors = factors};
    measure(type, &d);
    convert(type, &d, role == ROLE_VALUES, ahead);
}

static void decode(const lq_stored_rows *rows, const lq_stored_rows *scales, lq_role role,
                   lq_integer_rows *to, lq_prefetcher *ahead) {
    float given[BLOCK_ROWS];
    if (scales) {
        UNROLLED_FOR (int i = 0; i < BLOCK_ROWS; i++)
            given[i] = f32_at(scales->data + scales->offsets[i], 0);
    }
    switch (rows->type) {
    case LQ_F32: decode_from(LQ_F32, rows, role, to, ahead); break;
    case LQ_F16: decode_from(LQ_F16, rows, role, to, ahead); break;
    case LQ_BF16: decode_from(LQ_BF16, rows, role, to, ahead); break;
    case LQ_Q8_0: decode_from(LQ_Q8_0, rows, role, to, ahead); break;
    case LQ_Q4_0: decode_from(LQ_Q4_0, rows, role, to, ahead); break;
    case LQ_INT8: decode_from(LQ_INT8, rows, role, to, ahead); break;
    case LQ_E4M3: decode_from(LQ_E4M3, rows, role, to, ahead); break;
    case LQ_HIF8: decode_from(LQ_HIF8, rows, role, to, ahead); break;
    default: __builtin_trap();
    }
    for (int first = 0; first < BLOCK_ROWS; first += LANES) {
        vf scale = f32_load(to->scales + first);
        if (scales) scale *= f32_load(given + first);
        f32_store(to->scales + first, scale + scale * 0.0F); /* infinity becomes NaN */
    }
}

const lq_cache_kernel PER_TIER(lq_cache) = {decode};
