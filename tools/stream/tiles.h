/* Reading, decoding and writing a tensor one rectangle at a time, so that memory stays bounded. */
#ifndef LANEQUANT_TILES_H
#define LANEQUANT_TILES_H

#include "model/weights.h"

/* A tensor as a stack of matrices. */
typedef struct grid {
    int64_t matrices, rows, cols;
    int bits; /* of an element */
} grid;

/* Ranks other than 2 and 3 give one long row. */
grid grid_of(const tensor *t);
/* The tensor's bytes as one row. */
grid grid_of_bytes(const tensor *t);

typedef struct tile {
    int64_t matrix, row, col, rows, cols;
} tile;

/* One thread's buffers. Each has room for `capacity` elements, of 4 bytes except for the codes. */
typedef struct worker {
    lq_context context;
    int64_t capacity;
    void *codes, *scales, *values, *other_values;
} worker;

/* In memory, a tile's rows have no gaps. */
void read_tile(const stored *source, grid shape, tile part, void *data);
void write_tile(const stored *target, grid shape, tile part, const void *data);

/* The shape of a quantised weight's scales, and those of them that a tile uses. */
grid scale_grid(const weight *w);
tile scale_tile(const weight *w, tile part);

/* Decodes a tile whose codes and scales are in the worker's buffers. */
lq_tensor decode_tile(const worker *self, const weight *w, tile part, lq_type type, void *values);
/* A tile's numbers: decoded to `type` if the weight is quantised, and as stored if not. */
lq_tensor load_tile(const worker *self, const weight *w, tile part, lq_type type, void *values);

#endif
