/* The row decoders' first pass, which gives each row a scale and a factor. */
#ifndef LQ_KERNELS_ATTENTION_MEASURE_H
#define LQ_KERNELS_ATTENTION_MEASURE_H

#include "codecs/float_vector.h"
#include "kernels/attention/columns.h"
#include "simd/reduce.h"
#if HAS_LOOKUP
#include "codecs/lookup/significands.h"
#endif

/* The portable tier has no fast look-up, and takes the 8-bit floats through bf16. */
INLINE lq_type staged_type(lq_type type) { return is_float8(type) && !HAS_LOOKUP ? LQ_BF16 : type; }

INLINE reduction maximum_for(lq_type type) {
    return type == LQ_F32 ? I32_MAX : is_float(staged_type(type)) ? I16_MAX : U8_MAX;
}

/* Gives one step's magnitudes as bits, or its exponents. The 8-bit floats are left half decoded where
 * their words will go. */
INLINE vi stage(lq_type type, column c, int64_t offset, int64_t row, int64_t at) {
    const vi stored = load_stored(type, c, offset, at);
    if (type == LQ_F32)
        return i32_max(stored & i32_splat(F32_MAGNITUDE),
                       load_stored(type, c, offset, at + LANES) & i32_splat(F32_MAGNITUDE));
    if (is_float(type)) return stored & u16_splat(0x7FFF);
    vi *staged = words_at(c, row, at);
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
INLINE vi stage_rows(lq_type type, const decoding *d, int64_t first, bool copies, uint8_t *copy) {
    const reduction how = maximum_for(type);
    const int64_t step = step_elements(type), wide = wide_steps(type) * step;
    vi largest[LANES];
    UNROLLED_FOR (int i = 0; i < LANES; i++) largest[i] = vi_zero();
    int64_t at = 0;
    for (; at + wide <= d->size; at += wide) {
        const column c = moved(type, column_at(type, d, at, true), 0, first);
        const int64_t *offsets = as_one_register(d->offsets + first);
        uint8_t *target = copies ? copy + bytes_of(type, first * d->size + at) : NULL;
        UNROLLED_FOR (int i = 0; i < LANES; i++) {
            const int64_t offset = offsets[i];
            UNROLLED_FOR (int64_t j = 0; j < wide; j += step) {
                const vi stored = load_stored(type, c, offset, j);
                largest[i] = combine(how, largest[i], stage(type, c, offset, i, j));
                if (copies) vi_store(target + bytes_of(type, j), stored);
            }
            if (copies) target = (uint8_t *)as_one_register(target + bytes_of(type, d->size));
        }
    }
    for (; at < d->size; at += step) {
        const column c = column_at(type, d, at, false);
        vi tails[LANES];
        for (int i = 0; i < LANES; i++)
            tails[i] = stage(type, c, d->offsets[first + i], first + i, 0);
        UNROLLED_FOR (int i = 0; i < LANES; i++) largest[i] = combine(how, largest[i], tails[i]);
    }
    return reduce_each(how, largest);
}

/* A block has a number for each row in this many vectors. The steps from a row's largest element to
 * its factor wait for each other, so these are taken together. */
enum { ROW_VECTORS = BLOCK_ROWS / LANES };

/* Tiny magnitudes are raised, so that a full scale divided by them is finite. */
INLINE vf raised(vi magnitudes) { return (vf)i32_max(magnitudes, i32_splat(power_of_two(-112))); }

INLINE void measure_floats(lq_type type, const decoding *d, float full_scale, vi *largest,
                           vf *scales) {
    if (type != LQ_F32) {
        vi narrow[ROW_VECTORS / 2];
        UNROLLED_FOR (int i = 0; i < ROW_VECTORS; i++)
            largest[i] = i16_max(largest[i], i32_shift_right(largest[i], 16));
        UNROLLED_FOR (int64_t i = 0; i < ROW_VECTORS / 2; i++)
            narrow[i] = low_words_in_order(largest[2 * i], largest[2 * i + 1]);
        UNROLLED_FOR (int64_t i = 0; i < ROW_VECTORS; i++)
            largest[i] =
                (vi)load_float_vector(type, (const uint8_t *)narrow + i * VECTOR_BYTES / 2);
    }
    UNROLLED_FOR (int64_t i = 0; i < ROW_VECTORS; i++) {
        f32_store(d->factors[0] + i * LANES, full_scale / raised(largest[i]));
        scales[i] = (vf)((vi)raised(largest[i]) & i32_greater(largest[i], vi_zero()));
    }
}

#if HAS_LOOKUP
/* A row's largest exponent becomes 13, and then a significand of 120 becomes 7680. */
INLINE void measure_float8(lq_type type, const decoding *d, const vi *largest, vf *scales) {
    UNROLLED_FOR (int64_t i = 0; i < ROW_VECTORS; i++) {
        const vi halves = u8_max(largest[i], i32_shift_right(largest[i], 16));
        const vi exponents = u8_max(halves, i32_shift_right(halves, 8)) & i32_splat(0xFF);
        const vi shift = u8_sub(i32_splat(13), exponents);
        const vi twice = shift | i32_shift_left(shift, 8);
        vi_store(d->factors[0] + i * LANES, twice | i32_shift_left(twice, 16));
        const vi unit = i32_add(i32_shift_left(exponents, 23),
                                i32_splat(power_of_two(least_exponent_of(type) - 6)));
        const vi is_not_finite = i32_greater(exponents, i32_splat(NOT_FINITE_EXPONENT - 1));
        scales[i] = (vf)(unit | is_not_finite) * (float)FULL_SCALE;
    }
}
#endif

INLINE void measure_elements(lq_type type, const decoding *d, lq_role role, uint8_t *copy,
                             vf *scales, lq_prefetcher *ahead) {
    vi largest[ROW_VECTORS];
    for (int64_t i = 0; i < ROW_VECTORS; i++) {
        look_ahead(ahead, ahead->decoding_pace * d->size / ROW_VECTORS);
        if (format_of(type).bits == 16 && copy)
            largest[i] = stage_rows(type, d, i * LANES, true, copy);
        else
            largest[i] = stage_rows(type, d, i * LANES, false, NULL);
    }
    if (is_float(staged_type(type)))
        measure_floats(staged_type(type), d, role == ROLE_QUERIES ? QUERY_FULL_SCALE : FULL_SCALE,
                       largest, scales);
#if HAS_LOOKUP
    else
        measure_float8(type, d, largest, scales);
#endif
}

#if defined(LQ_AVX512)
/* Puts the scales of the rows' blocks in the place of their factors, as floats. One load has those of
 * two or four blocks. A permutation of two rows fills each 16 bytes with one block's pair of scales,
 * and zipping four such vectors leaves eight rows' there. */
INLINE void gather_scales(lq_type type, const decoding *d, int64_t blocks) {
    const int block_bytes = format_of(type).block_bytes, together = type == LQ_Q4_0 ? 4 : 2;
    const vi order =
        u16_add(u16_multiply(u16_shift_right(u16_ramp(), 3), u16_splat(block_bytes / 2)),
                u16_shift_left(u16_ramp() & u16_splat(1), 5));
    for (int64_t block = 0; block < blocks; block += together) {
        const uint8_t *start = as_one_register(d->data + block * block_bytes);
        const int64_t *offsets = as_one_register(d->offsets),
                      count = min_i64(blocks - block, together);
        const int64_t bytes = (count - 1) * block_bytes + 2;
        vi eights[4];
        UNROLLED_FOR (int i = 0; i < 4; i++) {
            vi pairs[4];
            UNROLLED_FOR (int j = 0; j < 4; j++, offsets += 2)
                pairs[j] =
                    _mm512_permutex2var_epi16(vi_load_partial(start + offsets[0], bytes), order,
                                              vi_load_partial(start + offsets[1], bytes));
            eights[i] = zip_units(8, zip_units(4, pairs[0], pairs[1], false),
                                  zip_units(4, pairs[2], pairs[3], false), false);
        }
        transpose_sixteens(eights, 1);
        UNROLLED_FOR (int64_t i = 0; i < 2 * together; i++) {
            if (i / 2 < count)
                f32_store(
                    d->factors[block + i / 2] + i % 2 * LANES,
                    load_float_vector(LQ_F16, (const uint8_t *)eights + i * VECTOR_BYTES / 2));
        }
    }
}
#else
/* Puts the scales of the rows' blocks in the place of their factors, as floats. */
INLINE void gather_scales(lq_type type, const decoding *d, int64_t blocks) {
    typedef uint16_t halves __attribute__((vector_size(VECTOR_BYTES / 2)));
    for (int64_t block = 0; block < blocks; block++) {
        const uint8_t *start = as_one_register(d->data + block * format_of(type).block_bytes);
        for (int64_t i = 0; i < ROW_VECTORS; i++) {
            halves stored = {0};
            UNROLLED_FOR (int64_t row = 0; row < LANES; row++) {
                uint16_t scale;
                memcpy(&scale, start + d->offsets[i * LANES + row], sizeof scale);
                stored[row] = scale;
            }
            f32_store(d->factors[block] + i * LANES,
                      load_float_vector(LQ_F16, (const uint8_t *)&stored));
        }
    }
}
#endif

/* A block's factor is its scale, as a fraction of the row's largest. */
INLINE void measure_gguf(lq_type type, const decoding *d, vf *scales) {
    const int64_t blocks = d->size / GGUF_BLOCK;
    gather_scales(type, d, blocks);
    vi largest[ROW_VECTORS] = {0};
    for (int64_t block = 0; block < blocks; block++)
        UNROLLED_FOR (int64_t i = 0; i < ROW_VECTORS; i++)
            largest[i] = i32_max(largest[i],
                                 vi_load(d->factors[block] + i * LANES) & i32_splat(F32_MAGNITUDE));
    vf to_factors[ROW_VECTORS];
    UNROLLED_FOR (int64_t i = 0; i < ROW_VECTORS; i++) {
        to_factors[i] = (float)FULL_SCALE / raised(largest[i]);
        scales[i] = (vf)largest[i] * (type == LQ_Q8_0 ? 128.0F : 8.0F);
    }
    for (int64_t block = 0; block < blocks; block++) {
        UNROLLED_FOR (int64_t i = 0; i < ROW_VECTORS; i++) {
            uint32_t *factors = d->factors[block] + i * LANES;
            const vi rounded = round_to_low_words(f32_load(factors), to_factors[i]);
            vi_store(factors, join_low_words(rounded, rounded));
        }
    }
}

INLINE void measure_from(lq_type type, const lq_stored_rows *rows, lq_role role,
                         lq_integer_rows *to, lq_prefetcher *ahead) {
    const decoding d = decoding_of(rows, to);
    const bool has_scales = !is_float(type) && !is_gguf(type) && rows->scales;
    float given[BLOCK_ROWS];
    if (has_scales) { /* first, as a vector can't be loaded from stores that are still under way */
        const uint8_t *source = rows->scales;
        const int64_t *offsets = rows->scale_offsets;
        for (int first = 0; first < BLOCK_ROWS; first += PAIRS) {
            UNROLLED_FOR (int i = 0; i < PAIRS; i++) {
                given[first + i] = f32_at(source + offsets[first + i], 0);
                forget_loads();
            }
        }
    }
    vf scales[ROW_VECTORS];
    if (is_gguf(type) || type == LQ_INT8) look_ahead(ahead, ahead->decoding_pace * d.size);
    if (is_gguf(type))
        measure_gguf(type, &d, scales);
    else if (type != LQ_INT8)
        measure_elements(type, &d, role, rows->copy, scales, ahead);
    UNROLLED_FOR (int64_t i = 0; i < ROW_VECTORS; i++) {
        vf scale = f32_splat((float)FULL_SCALE / (1 << INT8_SHIFT));
        if (type != LQ_INT8) scale = scales[i];
        if (has_scales) scale *= f32_load(given + i * LANES);
        f32_store(to->scales + i * LANES, scale + scale * 0.0F); /* infinity becomes NaN */
    }
}

#endif
