#include "stream/tiles.h"

grid grid_of(const tensor *t) {
    lq_tensor view = tensor_view(t, NULL);
    int bits = lq_type_bits(view.type);
    if (view.rank == 2) return (grid){1, view.shape[0], view.shape[1], bits};
    if (view.rank == 3) return (grid){view.shape[0], view.shape[1], view.shape[2], bits};
    return (grid){1, 1, t->bytes * 8 / bits, bits};
}

grid grid_of_bytes(const tensor *t) { return (grid){1, 1, t->bytes, 8}; }

/* Where a tile lies in a file: `count` runs of `bytes`, `stride` apart. */
typedef struct runs {
    int64_t offset, count, bytes, stride;
} runs;

static runs locate(const tensor *t, grid shape, tile part) {
    int64_t first = (part.matrix * shape.rows + part.row) * shape.cols + part.col;
    int64_t offset = t->offset + first * shape.bits / 8, bytes = part.cols * shape.bits / 8;
    if (part.cols == shape.cols) return (runs){offset, 1, part.rows * bytes, 0};
    return (runs){offset, part.rows, bytes, shape.cols * shape.bits / 8};
}

void read_tile(const stored *source, grid shape, tile part, void *data) {
    runs r = locate(source->tensor, shape, part);
    for (int64_t i = 0; i < r.count; i++)
        file_read(&source->shard->file, (char *)data + i * r.bytes, r.bytes,
                  r.offset + i * r.stride);
}

void write_tile(const stored *target, grid shape, tile part, const void *data) {
    runs r = locate(target->tensor, shape, part);
    for (int64_t i = 0; i < r.count; i++)
        file_write(&target->shard->file, (const char *)data + i * r.bytes, r.bytes,
                   r.offset + i * r.stride);
}

grid scale_grid(const weight *w) {
    grid codes = grid_of(w->data.tensor);
    return (grid){codes.matrices, divide_up(codes.rows, w->block.rows),
                  divide_up(codes.cols, w->block.cols), lq_type_bits(w->scale.tensor->type)};
}

tile scale_tile(const weight *w, tile part) {
    int64_t row = part.row / w->block.rows, col = part.col / w->block.cols;
    return (tile){part.matrix, row, col, divide_up(part.row + part.rows, w->block.rows) - row,
                  divide_up(part.col + part.cols, w->block.cols) - col};
}

/* The view of `inner` in a buffer that holds `outer`. */
static lq_tensor window(void *buffer, lq_type type, tile outer, tile inner) {
    int64_t bits = lq_type_bits(type);
    int64_t first = (inner.row - outer.row) * outer.cols + (inner.col - outer.col);
    lq_tensor view = lq_matrix((char *)buffer + first * bits / 8, type, inner.rows, inner.cols);
    view.row_stride = outer.cols * bits / 8;
    return view;
}

/* How much of a range to decode at once: all of it if it starts a block, else the block's rest. */
static int64_t span(int64_t start, int64_t end, int64_t side) {
    return start % side ? least(end - start, side - start % side) : end - start;
}

/* A tile that starts inside a block takes up to four calls, since each call starts a block. */
lq_tensor decode_tile(const worker *self, const weight *w, tile part, lq_type type, void *values) {
    tile p = part;
    for (; p.row < part.row + part.rows; p.row += p.rows) {
        p.rows = span(p.row, part.row + part.rows, w->block.rows);
        for (p.col = part.col; p.col < part.col + part.cols; p.col += p.cols) {
            p.cols = span(p.col, part.col + part.cols, w->block.cols);
            lq_tensor x = window(self->codes, w->data.tensor->type, part, p);
            lq_tensor scale =
                window(self->scales, w->scale.tensor->type, scale_tile(w, part), scale_tile(w, p));
            lq_tensor y = window(values, type, part, p);
            lq_block_dequant_options o = LQ_BLOCK_DEQUANT_DEFAULTS;
            o.row_block_size = w->block.rows;
            o.col_block_size = w->block.cols;
            lq_error error;
            if (lq_block_dequant(&self->context, &x, &scale, NULL, &y, &o, &error))
                die("%s: %s", w->name, error.message);
        }
    }
    return lq_matrix(values, type, part.rows, part.cols);
}

lq_tensor load_tile(const worker *self, const weight *w, tile part, lq_type type, void *values) {
    read_tile(&w->data, grid_of(w->data.tensor), part, w->scale.tensor ? self->codes : values);
    if (!w->scale.tensor) return lq_matrix(values, w->data.tensor->type, part.rows, part.cols);
    read_tile(&w->scale, scale_grid(w), scale_tile(w, part), self->scales);
    return decode_tile(self, w, part, type, values);
}
