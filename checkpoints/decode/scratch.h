/* What the decoder's files share: buffers that grow, views of them, and calls to the library. */
#ifndef LANEQUANT_SCRATCH_H
#define LANEQUANT_SCRATCH_H

#include "checkpoints/tiles.h"

/* Gives the buffer at least `size` bytes. What it held may be lost. */
bool reserve(lq_buffer *buffer, int64_t size, problem *why);
/* Makes *view a matrix without gaps, in a buffer that grows to hold it. */
bool reserve_matrix(lq_buffer *buffer, lq_type type, int64_t rows, int64_t cols, lq_tensor *view,
                    problem *why);

/* The view of some of a matrix's rows and columns. */
lq_tensor window(const lq_tensor *matrix, int64_t row, int64_t col, int64_t rows, int64_t cols);
/* The bytes from one of a matrix's rows to the next. */
int64_t stride_of(const lq_tensor *matrix);

/* Turns the status of a call to the library into a problem, if it failed. */
bool succeeded(lq_status status, const lq_error *error, problem *why);
bool cast(const lq_context *context, const lq_tensor *x, const lq_tensor *y, problem *why);

/* Reads a tile, whose elements are of that type, into a buffer that grows to hold it. */
bool read_matrix(const stored *source, lq_type type, grid shape, tile part, lq_buffer *buffer,
                 lq_tensor *view, problem *why);
/* The same as f32, by way of `staging`. */
bool read_as_f32(const lq_context *context, const stored *source, grid shape, tile part,
                 lq_buffer *staging, lq_buffer *result, problem *why);

#endif
