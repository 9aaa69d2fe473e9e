#include "checkpoints/tiles.h"

#include <stdlib.h>

grid grid_of_view(const lq_tensor *view) {
    const int64_t *shape = view->shape;
    int bits = lq_type_bits(view->type);
    if (view->rank == 2) return (grid){1, shape[0], shape[1], bits};
    if (view->rank == 3) return (grid){shape[0], shape[1], shape[2], bits};
    int64_t count = 1;
    for (int axis = 0; axis < view->rank; axis++) count *= shape[axis];
    return (grid){1, 1, count, bits};
}

grid grid_of(const tensor *t) {
    lq_tensor view = tensor_view(t, NULL);
    grid shape = grid_of_view(&view);
    if (!shape.bits) shape.bits = t->dtype->bits;
    return shape;
}

grid grid_of_bytes(const tensor *t) { return (grid){1, 1, t->bytes, 8}; }

runs locate_tile(const tensor *t, grid shape, tile part) {
    int64_t first = (part.matrix * shape.rows + part.row) * shape.cols + part.col;
    int64_t offset = t->offset + first * shape.bits / 8, bytes = part.cols * shape.bits / 8;
    if (part.cols == shape.cols) return (runs){offset, 1, part.rows * bytes, 0};
    return (runs){offset, part.rows, bytes, shape.cols * shape.bits / 8};
}

bool try_read_tile(const stored *source, grid shape, tile part, void *data, problem *why) {
    runs r = locate_tile(source->tensor, shape, part);
    for (int64_t i = 0; i < r.count; i++)
        if (!try_read(&source->shard->file, (char *)data + i * r.bytes, r.bytes,
                      r.offset + i * r.stride, why))
            return false;
    return true;
}

static int64_t side_within(int64_t side, int64_t length) {
    if (length == 0) return 1;
    return side == 0 ? length : least(side, length);
}

block block_within(block size, int64_t rows, int64_t cols) {
    return (block){side_within(size.rows, rows), side_within(size.cols, cols)};
}

/* Returns what follows the number, or NULL. */
static const char *parse_side(const char *text, int64_t *side) {
    char *end;
    *side = strtoll(text, &end, 10);
    return end > text && *side >= 0 && *side <= INT32_MAX ? end : NULL;
}

bool parse_block(const char *text, block *size) {
    const char *rest = parse_side(text, &size->rows);
    size->cols = size->rows;
    if (rest && (*rest == 'x' || *rest == ',')) rest = parse_side(rest + 1, &size->cols);
    return rest && !*rest;
}

grid scale_grid(grid codes, block size, lq_type scale_type) {
    return (grid){codes.matrices, divide_up(codes.rows, size.rows),
                  divide_up(codes.cols, size.cols), lq_type_bits(scale_type)};
}

tile scale_tile(tile part, block size) {
    int64_t row = part.row / size.rows, col = part.col / size.cols;
    return (tile){part.matrix, row, col, divide_up(part.row + part.rows, size.rows) - row,
                  divide_up(part.col + part.cols, size.cols) - col};
}
