#include "checkpoints/decode/scratch.h"

#include <stdlib.h>

bool reserve(lq_buffer *buffer, int64_t size, problem *why) {
    enum { LINE = 64 };
    if (buffer->data && (size_t)size <= buffer->size) return true;
    free(buffer->data);
    buffer->size = (size / LINE + 1) * LINE;
    /* Not aligned_alloc: glibc 2.36 can't reuse a block that it has freed for another of the same
     * size, so loading a model would leave a hole in the heap for each weight. */
    buffer->data = malloc(buffer->size);
    return buffer->data || refuse_for_memory(why);
}

bool reserve_matrix(lq_buffer *buffer, lq_type type, int64_t rows, int64_t cols, lq_tensor *view,
                    problem *why) {
    if (!reserve(buffer, rows * cols * lq_type_bits(type) / 8, why)) return false;
    *view = lq_matrix(buffer->data, type, rows, cols);
    return true;
}

int64_t stride_of(const lq_tensor *matrix) {
    if (matrix->row_stride) return matrix->row_stride;
    return matrix->shape[1] * lq_type_bits(matrix->type) / 8;
}

lq_tensor window(const lq_tensor *matrix, int64_t row, int64_t col, int64_t rows, int64_t cols) {
    int64_t stride = stride_of(matrix), skipped = col * lq_type_bits(matrix->type) / 8;
    lq_tensor view =
        lq_matrix((char *)matrix->data + row * stride + skipped, matrix->type, rows, cols);
    view.row_stride = stride;
    return view;
}

bool succeeded(lq_status status, const lq_error *error, problem *why) {
    return status == LQ_OK || refuse(why, "%s", error->message);
}

bool cast(const lq_context *context, const lq_tensor *x, const lq_tensor *y, problem *why) {
    lq_error error;
    return succeeded(lq_cast(context, x, y, NULL, &error), &error, why);
}

bool read_matrix(const stored *source, lq_type type, grid shape, tile part, lq_buffer *buffer,
                 lq_tensor *view, problem *why) {
    shape.bits = lq_type_bits(type);
    return reserve_matrix(buffer, type, part.rows, part.cols, view, why) &&
           try_read_tile(source, shape, part, view->data, why);
}

bool read_as_f32(const lq_context *context, const stored *source, grid shape, tile part,
                 lq_buffer *staging, lq_buffer *result, problem *why) {
    lq_tensor as_stored, wide;
    return read_matrix(source, source->tensor->type, shape, part, staging, &as_stored, why) &&
           reserve_matrix(result, LQ_F32, part.rows, part.cols, &wide, why) &&
           cast(context, &as_stored, &wide, why);
}
