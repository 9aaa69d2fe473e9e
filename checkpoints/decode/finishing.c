#include "checkpoints/decode/finishing.h"

#include <stdlib.h>

#include "checkpoints/decode/reorder.h"

bool needs_finishing(const encoding *e) { return e->rotation || e->left || e->channel_scale; }

static void scale_columns(const float *restrict scales, tile part, float *restrict values) {
    for (int64_t row = 0; row < part.rows; row++, values += part.cols)
        for (int64_t col = 0; col < part.cols; col++) values[col] *= scales[col];
}

/* ---- Rotations and FlatQuant's factors, which are both Kronecker products ------------------ */

/* A Kronecker power of the 4 by 4 matrix that has -1/2 on its antidiagonal and 1/2 elsewhere. So
 * an entry is the product of that matrix's, over the base-4 digits of its row and column. */
static bool make_hadamard(lq_buffer *factor, int64_t side, problem *why) {
    if (!reserve(factor, side * side * (int64_t)sizeof(float), why)) return false;
    float *entries = factor->data;
    for (int64_t i = 0; i < side * side; i++) {
        entries[i] = 1;
        for (int64_t unit = 1; unit < side; unit *= 4)
            entries[i] *= i / side / unit % 4 + i / unit % 4 == 3 ? -0.5F : 0.5F;
    }
    return true;
}

/* The rotation is its own inverse, and is the Kronecker product of any two smaller powers. */
static bool prepare_rotation(finisher *f, int64_t size, problem *why) {
    enum { WIDE_ENOUGH = 16 }; /* for the kernels' vectors */
    int64_t right = least(size, WIDE_ENOUGH);
    while (right * right < size) right *= 4;
    f->sides[0] = size / right;
    f->sides[1] = right;
    return make_hadamard(&f->factors[0], f->sides[0], why) &&
           make_hadamard(&f->factors[1], f->sides[1], why);
}

static bool read_whole(finisher *f, const lq_context *context, const stored *source,
                       lq_buffer *result, problem *why) {
    grid shape = grid_of(source->tensor);
    return read_as_f32(context, source, shape, (tile){0, 0, 0, shape.rows, shape.cols}, &f->staging,
                       result, why);
}

/* The layer takes the dot product of a row V with P1 X P2. That equals the dot product of X with
 * transpose(P1) V transpose(P2), and the file holds the first of these transposes. */
static bool prepare_factors(finisher *f, const lq_context *context, const encoding *e,
                            problem *why) {
    int64_t side = e->right->tensor->shape[0], stride = side * (int64_t)sizeof(float);
    f->sides[0] = e->left->tensor->shape[0];
    f->sides[1] = side;
    if (!read_whole(f, context, e->left, &f->factors[0], why) ||
        !read_whole(f, context, e->right, &f->numbers, why) ||
        !reserve(&f->factors[1], side * stride, why))
        return false;
    transpose(f->numbers.data, stride, f->factors[1].data, stride, side, side, sizeof(float));
    return true;
}

static bool prepare(finisher *f, const lq_context *context, const encoding *e, problem *why) {
    f->of = NULL;
    f->sides[0] = 0;
    if ((e->rotation && !prepare_rotation(f, e->rotation, why)) ||
        (e->left && !prepare_factors(f, context, e, why)) ||
        (e->channel_scale && !read_whole(f, context, e->channel_scale, &f->channel_scale, why)))
        return false;
    f->of = e;
    return true;
}

static bool transform(finisher *f, const lq_context *context, lq_tensor *values, problem *why) {
    int64_t m = f->sides[0], n = f->sides[1], rows = values->shape[0], cols = values->shape[1];
    int64_t shape[] = {rows * cols / (m * n), m, n};
    lq_tensor x = lq_view(values->data, LQ_F32, 3, shape);
    if (!reserve(&f->workspace, (int64_t)lq_flat_workspace_size(context, m, n), why) ||
        !reserve_matrix(&f->transformed, LQ_F32, rows, cols, values, why))
        return false;
    lq_tensor y = lq_view(values->data, LQ_F32, 3, shape);
    lq_tensor left = lq_matrix(f->factors[0].data, LQ_F32, m, m);
    lq_tensor right = lq_matrix(f->factors[1].data, LQ_F32, n, n);
    lq_error error;
    return succeeded(lq_flat_transform(context, &x, &left, &right, &y, f->workspace, NULL, &error),
                     &error, why);
}

/* ---- All of them --------------------------------------------------------------------------- */

bool finish_values(finisher *f, const lq_context *context, const encoding *e, tile part,
                   lq_tensor *values, problem *why) {
    if ((f->of != e && !prepare(f, context, e, why)) ||
        (f->sides[0] && !transform(f, context, values, why)))
        return false;
    if (e->channel_scale) scale_columns(f->channel_scale.data, part, values->data);
    return true;
}

void finisher_free(finisher *f) {
    lq_buffer all[] = {f->factors[0],  f->factors[1], f->channel_scale, f->workspace,
                       f->transformed, f->staging,    f->numbers};
    for (size_t i = 0; i < COUNT(all); i++) free(all[i].data);
}
