/* A tile is decoded in pieces that stay in a core's cache. Each piece comes out of a band of codes
 * (band.h), is scaled (scaling.h), and for a few layouts is worked on further (finishing.h). Tiles
 * here count the codes' rows and columns, and are flipped for a transposed weight. */
#include "checkpoints/decoder.h"

#include <stdlib.h>

#include "checkpoints/decode/finishing.h"
#include "checkpoints/decode/reorder.h"
#include "checkpoints/decode/scaling.h"

/* The most that one decoder takes, and that all threads' decoders take together. */
enum { PIECE_ELEMENTS = 128 << 10, ALL_PIECE_ELEMENTS = 1 << 20 };
enum { BAND_BYTES = 9 << 20, ALL_BAND_BYTES = 36 << 20 };

struct decoder {
    lq_context context;
    int64_t piece_elements, band_bytes;
    band band;
    group_tables groups;
    finisher finisher;
    lq_buffer unfinished;   /* a piece's values as f32, for the finisher */
    lq_buffer untransposed; /* a piece's values before they are transposed */
};

decoder *decoder_new(const lq_context *context, int threads) {
    decoder *self = calloc(1, sizeof *self);
    if (!self) return NULL;
    self->context = context ? *context : (lq_context)LQ_CONTEXT_DEFAULTS;
    if (!self->context.parallel_for) self->context.threads = 1; /* workspaces grow with this */
    self->piece_elements = least(PIECE_ELEMENTS, divide_up(ALL_PIECE_ELEMENTS / 8, threads) * 8);
    self->band_bytes = least(BAND_BYTES, ALL_BAND_BYTES / threads);
    return self;
}

void decoder_free(decoder *self) {
    if (!self) return;
    band_free(&self->band);
    group_tables_free(&self->groups);
    finisher_free(&self->finisher);
    free(self->unfinished.data);
    free(self->untransposed.data);
    free(self);
}

/* ---- How much to read at once -------------------------------------------------------------- */

enum {
    ROW_UNIT = 8,         /* a word of packed codes or zeros may hold this many rows */
    TRANSPOSED_UNIT = 128 /* the rows of a transposed weight that are worth reading together */
};

/* Unless its scales are in plain order, a weight is slow to read a few rows at a time. This gives
 * how many whole rows a band should then take, and otherwise 0. */
static int64_t rows_in_band(const decoder *self, const encoding *e) {
    if (e->scale_order == SCALES_PLAIN) return 0;
    int64_t rows = self->band_bytes / (band_bytes(e, ROW_UNIT, e->cols) + 1) * ROW_UNIT;
    return least(rows, e->scale_order == SCALES_TILED ? 128 : e->rows);
}

/* The same for whole columns, which are the rows of a transposed weight. */
static int64_t cols_in_band(const decoder *self, const encoding *e) {
    if (!e->transposed || e->rows > self->band_bytes) return 0;
    if (band_bytes(e, e->rows, e->cols) <= self->band_bytes) return e->cols;
    return self->band_bytes / band_bytes(e, e->rows, TRANSPOSED_UNIT) * TRANSPOSED_UNIT;
}

reading_advice decoder_advice(const decoder *self, const weight *w) {
    const encoding *e = w->coded;
    if (!e || w->data.tensor->bytes == 0) return (reading_advice){1, 0};
    if (e->transposed) return (reading_advice){TRANSPOSED_UNIT, cols_in_band(self, e)};
    return (reading_advice){e->zeros || e->groups ? ROW_UNIT : 1, rows_in_band(self, e)};
}

/* The tile to read when a piece is needed: the piece, and those that will be asked for next. */
static tile band_for(const decoder *self, const encoding *e, tile piece) {
    int64_t rows = rows_in_band(self, e), cols = cols_in_band(self, e);
    if (cols >= piece.cols)
        return (tile){piece.matrix, 0, piece.col, e->rows, least(cols, padded_cols(e) - piece.col)};
    if (rows > piece.rows && piece.cols >= e->cols) piece.rows = least(rows, e->rows - piece.row);
    return piece;
}

/* ---- Decoding ------------------------------------------------------------------------------ */

/* The least tile around a piece that can be decoded by itself. */
static tile decodable(const encoding *e, tile piece) {
    int64_t end = piece.col + piece.cols;
    if (needs_whole_rows(e)) {
        piece.col = 0;
        end = padded_cols(e);
    } else if (lq_type_bits(e->code_type) == 4) {
        piece.col -= piece.col % 2;
        end += end % 2;
    }
    piece.cols = end - piece.col;
    return piece;
}

static bool decode_piece(decoder *self, const weight *w, tile piece, const lq_tensor *y,
                         problem *why) {
    const encoding *e = w->coded;
    const lq_context *context = &self->context;
    tile whole = decodable(e, piece);
    if (!band_holds(&self->band, e, whole) &&
        !band_load(&self->band, context, w, band_for(self, e, whole), why))
        return false;
    if (whole.cols == piece.cols && !needs_finishing(e))
        return scale_codes(&self->band, &self->groups, context, piece, y, why);

    lq_tensor values;
    if (!reserve_matrix(&self->unfinished, LQ_F32, whole.rows, whole.cols, &values, why) ||
        !scale_codes(&self->band, &self->groups, context, whole, &values, why) ||
        !finish_values(&self->finisher, context, e, whole, &values, why))
        return false;
    values = window(&values, 0, piece.col - whole.col, piece.rows, piece.cols);
    return cast(context, &values, y, why);
}

/* Decodes a piece into `all`, the values of a tile in which it starts at `row` and `col`. */
static bool place_piece(decoder *self, const weight *w, tile piece, int64_t row, int64_t col,
                        const lq_tensor *all, problem *why) {
    if (!w->coded->transposed) {
        lq_tensor y = window(all, row, col, piece.rows, piece.cols);
        return decode_piece(self, w, piece, &y, why);
    }
    lq_tensor y = window(all, col, row, piece.cols, piece.rows), values;
    if (!reserve_matrix(&self->untransposed, y.type, piece.rows, piece.cols, &values, why) ||
        !decode_piece(self, w, piece, &values, why))
        return false;
    transpose(values.data, stride_of(&values), y.data, stride_of(&y), piece.rows, piece.cols,
              lq_type_bits(y.type) / 8);
    return true;
}

bool decode_tile(decoder *self, const weight *w, tile part, lq_type type, void *values,
                 problem *why) {
    const encoding *e = w->coded;
    if (!is_float(type)) return refuse(why, "weights decode only to f32, f16 and bf16");
    if (part.rows == 0 || part.cols == 0) return true;
    lq_tensor all = lq_matrix(values, type, part.rows, part.cols);
    if (e->transposed) part = flip_tile(part);
    int64_t cols = needs_whole_rows(e) ? e->cols : least(part.cols, self->piece_elements);
    int64_t rows = divide_up(self->piece_elements, cols);
    if (rows > ROW_UNIT) rows -= rows % ROW_UNIT;
    for (int64_t row = 0; row < part.rows; row += rows) {
        for (int64_t col = 0; col < part.cols; col += cols) {
            tile piece = {part.matrix, part.row + row, part.col + col, least(rows, part.rows - row),
                          least(cols, part.cols - col)};
            if (!place_piece(self, w, piece, row, col, &all, why)) return refuse_in(why, w->name);
        }
    }
    return true;
}

bool decode_weight(decoder *self, const weight *w, lq_type type, void *values, problem *why) {
    grid shape = weight_grid(w);
    int64_t bytes = shape.rows * shape.cols * (lq_type_bits(type) / 8);
    for (int64_t i = 0; i < shape.matrices && w->data.tensor->bytes; i++)
        if (!decode_tile(self, w, (tile){i, 0, 0, shape.rows, shape.cols}, type,
                         (char *)values + i * bytes, why))
            return false;
    return true;
}
