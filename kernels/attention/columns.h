/* How the row decoders address a block. They take two passes over it: measure.h gives each row a
 * scale and a factor, and words.h turns its elements into words by that factor.
 *
 * The type LQ_NO_TYPE stands for a block that is decoded already. */
#ifndef LQ_KERNELS_ATTENTION_COLUMNS_H
#define LQ_KERNELS_ATTENTION_COLUMNS_H

#include "kernels/attention/attention.h"
#include "simd/words.h"

enum { GGUF_BLOCK = 32, GGUF_CODES_AT = 2, INT8_SHIFT = 6, MOST_STEP_VECTORS = 4 };

typedef struct {
    const uint8_t *data;
    const int64_t *offsets;
    int64_t size;
    vi *words;
    float *scales;
    /* For each row, a float or a repeated integer. GGUF's types have one for each of its blocks. */
    uint32_t (*factors)[BLOCK_ROWS];
} decoding;

INLINE decoding already_decoded(const lq_integer_rows *rows, int64_t size) {
    return (decoding){.size = size, .words = (vi *)rows->words, .scales = (float *)rows->scales};
}

INLINE decoding decoding_of(const lq_stored_rows *rows, const lq_integer_rows *to) {
    decoding d = already_decoded(to, rows->size);
    d.data = rows->data;
    d.offsets = rows->offsets;
    d.factors = (void *)(to->words + words_bytes(rows->size));
    return d;
}

INLINE bool is_float8(lq_type type) { return type == LQ_E4M3 || type == LQ_HIF8; }

/* The vectors of words that the least step along a row gives. */
INLINE int64_t step_vectors(lq_type type) {
    return !type || is_float(type) ? 1 : is_gguf(type) ? GGUF_BLOCK / WORDS : 2;
}

INLINE int64_t step_elements(lq_type type) { return step_vectors(type) * WORDS; }

/* The same elements of each row: whole steps, or a last one that is cut short. */
typedef struct {
    const uint8_t *stored; /* before a row's offset is added */
    vi *words;
    const uint32_t *factors;
    int64_t count; /* of the elements, if they are cut short */
    bool is_whole;
} column;

/* The column that lies `count` elements further on, and `rows` rows further down. */
INLINE column moved(lq_type type, column c, int64_t count, int64_t rows) {
    c.words = (vi *)as_one_register(c.words + count * (BLOCK_ROWS / WORDS) + rows);
    if (!type) return c;
    c.stored = as_one_register(c.stored + stored_bytes(type, count));
    c.factors = as_one_register(c.factors + (is_gguf(type) ? count : 0) + rows);
    c.count -= count;
    return c;
}

INLINE column column_at(lq_type type, const decoding *d, int64_t at, bool is_whole) {
    _Static_assert((int)GGUF_BLOCK == (int)BLOCK_ROWS,
                   "so a column's factors move on by its elements");
    return moved(type, (column){d->data, d->words, (const uint32_t *)d->factors, d->size, is_whole},
                 at, 0);
}

INLINE int64_t offset_of(lq_type type, const decoding *d, int64_t row) {
    return type ? d->offsets[row] : 0;
}

/* In these, `at` counts elements within the column. */
INLINE vi *words_at(column c, int64_t row, int64_t at) {
    return c.words + at / WORDS * BLOCK_ROWS + row;
}

INLINE const uint8_t *stored_at(lq_type type, column c, int64_t offset, int64_t at) {
    return c.stored + offset + stored_bytes(type, at);
}

INLINE vi load_stored(lq_type type, column c, int64_t offset, int64_t at) {
    if (c.is_whole) return vi_load(stored_at(type, c, offset, at));
    if (at >= c.count) return vi_zero();
    return vi_load_up_to(stored_at(type, c, offset, at), bytes_of(type, c.count - at));
}

/* Loops take this many steps at a time, which saves counting and addressing. */
INLINE int64_t wide_steps(lq_type type) { return step_vectors(type) == 1 ? 2 : 1; }

/* The prefetcher's pace for a product with that many queries, which may be decoding too. */
INLINE int64_t pace_of(const lq_prefetcher *ahead, lq_type type, int64_t queries) {
    return ahead->product_pace * queries + (type ? ahead->decoding_pace : 0);
}

#endif
