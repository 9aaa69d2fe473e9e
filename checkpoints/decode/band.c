#include "checkpoints/decode/band.h"

#include <stdlib.h>

#include "checkpoints/decode/reorder.h"

enum { WORD_BITS = 32, WORD_BYTES = 4, TILE_ROWS = 128, TILE_COLS = 4 };

int64_t padded_cols(const encoding *e) {
    return e->cols + (lq_type_bits(e->code_type) == 4 ? e->cols % 2 : 0);
}

int64_t band_bytes(const encoding *e, int64_t rows, int64_t cols) {
    /* A scale may be staged too. If it is widened, five buffers hold up to an f32 for each. */
    int scale_bytes = needs_wide_scales(e) ? 5 * 4 : 2 * lq_type_bits(e->scale_type) / 8;
    return rows * cols * lq_type_bits(e->code_type) / 8 +
           divide_up(rows, e->block.rows) * divide_up(cols, e->block.cols) * scale_bytes;
}

/* ---- Codes --------------------------------------------------------------------------------- */

/* A stored row may end with padding, and reading that too saves a system call for each row. */
static bool load_rows(band *b, const weight *w, problem *why) {
    const encoding *e = w->coded;
    int64_t row_bytes = w->data.tensor->bytes / e->matrices / e->rows;
    int per_byte = e->code_order == CODES_IN_BYTES ? 1 : 8 / lq_type_bits(e->code_type);
    tile bytes = b->part;
    bytes.col /= per_byte;
    bytes.cols = b->part.cols == padded_cols(e) ? row_bytes : bytes.cols / per_byte;
    grid shape = {e->matrices, e->rows, row_bytes, 8};
    int64_t size = bytes.rows * bytes.cols;
    if (!reserve_matrix(&b->memory.codes, e->code_type, bytes.rows, bytes.cols * per_byte,
                        &b->codes, why))
        return false;
    if (e->code_order == CODES_IN_BYTES)
        return reserve(b->staging, size, why) &&
               try_read_tile(&w->data, shape, bytes, b->staging->data, why) &&
               (pack_nibbles(b->staging->data, b->codes.data, size / 2) ||
                refuse(why, "it holds a code outside -8 to 7"));
    if (!try_read_tile(&w->data, shape, bytes, b->codes.data, why)) return false;
    if (e->code_order == CODES_HIGH_FIRST) swap_nibbles(b->codes.data, size);
    if (e->is_unsigned) flip_signs(b->codes.data, size, lq_type_bits(e->code_type));
    return true;
}

/* Each word holds 8 rows of one column. Transposing the nibbles of 8 stored rows makes each word
 * hold 8 columns of one row, and the i-th of those stored rows then has every eighth row from i. */
static void place_awq_words(uint32_t *words, tile read, char *to, int64_t stride) {
    order_awq_nibbles(words, read.rows * read.cols);
    for (int64_t row = 0; row < read.rows; row += 8)
        transpose_nibbles(words + row * read.cols, read.cols);
    for (int i = 0; i < 8; i++)
        transpose(words + i * read.cols, 8 * read.cols * WORD_BYTES, to + i * stride, 8 * stride,
                  read.rows / 8, read.cols, WORD_BYTES);
}

/* GPTQ and AWQ store the transpose, so a stored row holds columns of the weight. Each step reads
 * enough of those to fill one cache line of each of the band's rows. */
static bool load_columns(band *b, const weight *w, problem *why) {
    enum { STEP_WORDS = 16 };
    const encoding *e = w->coded;
    int bits = lq_type_bits(e->code_type), per_word = WORD_BITS / bits;
    bool awq = e->code_order == CODES_AWQ;
    tile part = b->part;
    if (!reserve_matrix(&b->memory.codes, e->code_type, part.rows, part.cols, &b->codes, why) ||
        !reserve(b->staging, part.rows * STEP_WORDS * WORD_BYTES, why))
        return false;
    int64_t stride = stride_of(&b->codes);
    for (int64_t done = 0; done < part.cols; done += STEP_WORDS * per_word) {
        int64_t col = part.col + done, cols = least(STEP_WORDS * per_word, part.cols - done);
        tile read = awq ? (tile){0, col, part.row / 8, cols, part.rows / 8}
                        : (tile){0, col / per_word, part.row, cols / per_word, part.rows};
        void *words = b->staging->data;
        char *to = (char *)b->codes.data + done * bits / 8;
        if (!try_read_tile(&w->data, grid_of(w->data.tensor), read, words, why)) return false;
        flip_signs(words, read.rows * read.cols * WORD_BYTES, bits);
        if (awq)
            place_awq_words(words, read, to, stride);
        else
            transpose(words, read.cols * WORD_BYTES, to, stride, read.rows, read.cols, WORD_BYTES);
    }
    return true;
}

/* ---- Scales -------------------------------------------------------------------------------- */

static grid flip_grid(grid g) { return (grid){g.matrices, g.cols, g.rows, g.bits}; }

/* A stripe is the tiles that lie side by side, and holds 128 whole rows of scales. */
static bool load_tiled_scales(band *b, const encoding *e, problem *why) {
    enum { TILE_BYTES = TILE_ROWS * TILE_COLS };
    tile part = b->scale_part;
    grid plain = grid_of_scales(e);
    grid stripes = {1, divide_up(plain.rows, TILE_ROWS),
                    divide_up(plain.cols, TILE_COLS) * TILE_BYTES, 8};
    int64_t count = divide_up(part.cols, TILE_COLS);
    if (!reserve_matrix(&b->memory.scales, e->scale_type, part.rows, count * TILE_COLS, &b->scales,
                        why) ||
        !reserve(b->staging, count * TILE_BYTES, why))
        return false;
    for (int64_t row = part.row; row < part.row + part.rows; row++) {
        tile stripe = {0, row / TILE_ROWS, part.col / TILE_COLS * TILE_BYTES, 1,
                       count * TILE_BYTES};
        if ((row == part.row || row % TILE_ROWS == 0) &&
            !try_read_tile(e->scale, stripes, stripe, b->staging->data, why))
            return false;
        untile_row(b->staging->data, count, row % TILE_ROWS,
                   (uint8_t *)b->scales.data + (row - part.row) * count * TILE_COLS);
    }
    return true;
}

static bool load_scales(band *b, const encoding *e, problem *why) {
    if (e->scale_order == SCALES_TILED) return load_tiled_scales(b, e, why);
    tile part = b->scale_part;
    grid shape = grid_of_scales(e);
    if (e->scale_order == SCALES_PLAIN)
        return read_matrix(e->scale, e->scale_type, shape, part, &b->memory.scales, &b->scales,
                           why);
    int bytes = shape.bits / 8;
    if (!reserve_matrix(&b->memory.scales, e->scale_type, part.rows, part.cols, &b->scales, why) ||
        !reserve(b->staging, part.rows * part.cols * bytes, why) ||
        !try_read_tile(e->scale, flip_grid(shape), flip_tile(part), b->staging->data, why))
        return false;
    transpose(b->staging->data, part.rows * bytes, b->scales.data, part.cols * bytes, part.cols,
              part.rows, bytes);
    return true;
}

static bool load_row_scales(band *b, const encoding *e, problem *why) {
    tile used = {0, 0, b->part.matrix * e->rows + b->part.row, 1, b->part.rows};
    return read_matrix(e->row_scale, LQ_F32, grid_of(e->row_scale->tensor), used,
                       &b->memory.row_scales, &b->row_scales, why);
}

/* Gives scales or shifts as f32, times the tensor scale. Quantisers' own code multiplies the two
 * scales first, and the last bit of a value depends on that order. */
static bool widen(const lq_context *context, const lq_tensor *as_stored, tile part,
                  float tensor_scale, lq_buffer *memory, lq_tensor *wide, problem *why) {
    lq_tensor used = window(as_stored, 0, 0, part.rows, part.cols);
    if (!reserve_matrix(memory, LQ_F32, part.rows, part.cols, wide, why) ||
        !cast(context, &used, wide, why))
        return false;
    float *values = wide->data;
    if (tensor_scale != 1)
        for (int64_t i = 0; i < part.rows * part.cols; i++) values[i] *= tensor_scale;
    return true;
}

static bool load_shifts(band *b, const lq_context *context, const encoding *e, problem *why) {
    return read_matrix(e->shift, e->shift->tensor->type, grid_of_scales(e), b->scale_part,
                       &b->memory.shifts, &b->shifts, why) &&
           widen(context, &b->shifts, b->scale_part, e->tensor_scale, &b->memory.offsets,
                 &b->offsets, why);
}

/* ---- Zeros --------------------------------------------------------------------------------- */

/* Leaves the tile's words in staging[0], with a row for each column of scales. */
static bool read_zero_words(band *b, const encoding *e, grid shape, tile words, problem *why) {
    int64_t count = words.rows * words.cols;
    if (!reserve(&b->staging[0], count * WORD_BYTES, why)) return false;
    uint32_t *result = b->staging[0].data;
    if (e->zero_order == ZEROS_IN_WORDS) {
        if (!reserve(&b->staging[1], count * WORD_BYTES, why) ||
            !try_read_tile(e->zeros, shape, words, b->staging[1].data, why))
            return false;
        transpose(b->staging[1].data, words.cols * WORD_BYTES, result, words.rows * WORD_BYTES,
                  words.rows, words.cols, WORD_BYTES);
        return true;
    }
    if (!try_read_tile(e->zeros, flip_grid(shape), flip_tile(words), result, why)) return false;
    if (e->zero_order == ZEROS_AWQ) order_awq_nibbles(result, count);
    /* GPTQ subtracted from whole words, so a carry here undoes a borrow there. */
    uint32_t ones = e->code_type == LQ_INT4 ? 0x11111111 : 0x01010101;
    if (e->zero_order == ZEROS_GPTQ_LESS_ONE)
        for (int64_t i = 0; i < count; i++) result[i] += ones;
    return true;
}

static bool load_packed_zeros(band *b, const lq_context *context, const encoding *e, problem *why) {
    int bits = lq_type_bits(e->code_type), per_word = WORD_BITS / bits;
    tile part = b->scale_part;
    tile words = {part.matrix, part.row / per_word, part.col, divide_up(part.rows, per_word),
                  part.cols};
    grid shape = {e->matrices, divide_up(e->rows, per_word), grid_of_scales(e).cols, WORD_BITS};
    lq_tensor wide;
    if (!read_zero_words(b, e, shape, words, why) ||
        !reserve_matrix(&b->staging[1], LQ_F32, words.cols, words.rows * per_word, &wide, why))
        return false;
    flip_signs(b->staging[0].data, words.rows * words.cols * WORD_BYTES, bits);
    lq_tensor zeros = lq_view(b->staging[0].data, e->code_type, 2, wide.shape);
    if (!cast(context, &zeros, &wide, why)) return false;
    transpose(wide.data, stride_of(&wide), b->offsets.data, stride_of(&b->offsets), part.cols,
              part.rows, sizeof(float));
    return true;
}

static bool load_offsets(band *b, const lq_context *context, const encoding *e, problem *why) {
    tile part = b->scale_part;
    if (!reserve_matrix(&b->memory.offsets, LQ_F32, part.rows, part.cols, &b->offsets, why))
        return false;
    bool loaded = e->zero_order == ZEROS_PLAIN
                      ? read_as_f32(context, e->zeros, grid_of_scales(e), part, b->staging,
                                    &b->memory.offsets, why)
                      : load_packed_zeros(b, context, e, why);
    if (!loaded) return false;
    float *offsets = b->offsets.data;
    for (int64_t i = 0; i < part.rows * part.cols; i++) offsets[i] = 0 - offsets[i];
    return true;
}

/* ---- The band ------------------------------------------------------------------------------ */

/* Moves both ends of a range outwards to multiples of `unit`, but not past `limit`. */
static void round_outwards(int64_t *start, int64_t *length, int64_t unit, int64_t limit) {
    int64_t end = least(divide_up(*start + *length, unit) * unit, limit);
    *start -= *start % unit;
    *length = end - *start;
}

bool band_load(band *b, const lq_context *context, const weight *w, tile part, problem *why) {
    const encoding *e = w->coded;
    bool in_columns = e->code_order == CODES_GPTQ || e->code_order == CODES_AWQ;
    /* No word of codes or zeros, and no tile's row of scales, may be split. */
    round_outwards(&part.row, &part.rows, in_columns || e->zeros ? 8 : 1, e->rows);
    round_outwards(&part.col, &part.cols,
                   e->scale_order == SCALES_TILED ? TILE_COLS * e->block.cols : 8, padded_cols(e));
    b->of = NULL;
    b->part = part;
    part.cols = least(part.cols, e->cols - part.col);
    b->scale_part = scale_tile(part, e->block);

    if (!(in_columns ? load_columns : load_rows)(b, w, why)) return false;
    if (e->scale && !load_scales(b, e, why)) return false;
    if (needs_wide_scales(e) && !widen(context, &b->scales, b->scale_part, e->tensor_scale,
                                       &b->memory.wide_scales, &b->wide_scales, why))
        return false;
    if (e->shift && !load_shifts(b, context, e, why)) return false;
    if (e->row_scale && !load_row_scales(b, e, why)) return false;
    if (e->zeros && !load_offsets(b, context, e, why)) return false;
    b->of = e;
    return true;
}

bool band_holds(const band *b, const encoding *e, tile part) {
    tile held = b->part;
    return b->of == e && part.matrix == held.matrix && part.row >= held.row &&
           part.col >= held.col && part.row + part.rows <= held.row + held.rows &&
           part.col + part.cols <= held.col + held.cols;
}

void band_free(band *b) {
    free(b->memory.codes.data);
    free(b->memory.scales.data);
    free(b->memory.shifts.data);
    free(b->memory.row_scales.data);
    free(b->memory.wide_scales.data);
    free(b->memory.offsets.data);
    for (size_t i = 0; i < COUNT(b->staging); i++) free(b->staging[i].data);
}
