#include "dispatch/strided.h"

lq_strided lq_strided_view(lq_tensor tensor) {
    lq_strided view = {tensor.data, tensor.type, tensor.rank, .strides = {-1, -1, -1, -1}};
    memcpy(view.shape, tensor.shape, sizeof view.shape);
    lq_arg arg;
    if (lq_check_tensor("", &tensor, TYPES_ANY, 1, MOST_STRIDED_RANK, &arg, NULL)) return view;
    view.strides[view.rank - 1] = bytes_of(view.type, 1);
    int64_t stride = arg.stride; /* 0 without elements */
    for (int i = view.rank - 2; i >= 0; i--) {
        view.strides[i] = stride;
        stride *= view.shape[i];
    }
    return view;
}

static lq_status refuse_strides(const char *name, const lq_strided *view, const char *reason,
                                lq_error *error) {
    return lq_fail(error, LQ_BAD_SHAPE, "%s has strides %s, which %s", name,
                   lq_format_shape(view->rank, view->strides).text, reason);
}

lq_status lq_check_strided(const char *name, const lq_strided *view, unsigned types, int least_rank,
                           int most_rank, bool has_rows, lq_strided_arg *arg, lq_error *error) {
    LQ_TRY(lq_check_pointer(name, view, error));
    /* Its type and shape must suit a tensor without gaps too, which keeps every count in range. */
    lq_tensor dense = {.data = view->data, .type = view->type, .rank = view->rank};
    memcpy(dense.shape, view->shape, sizeof view->shape);
    *arg = (lq_strided_arg){0};
    lq_arg *span = &arg->span;
    LQ_TRY(lq_check_tensor(name, &dense, types, least_rank, most_rank, span, error));
    span->shape = view->shape;
    for (int i = 0; i < view->rank; i++)
        if (view->strides[i] < 0) return refuse_strides(name, view, "must not be negative", error);
    if (!span->rows) return LQ_OK;

    const int64_t element_bytes = bytes_of(view->type, 1), most = PTRDIFF_MAX / 2;
    int64_t bytes = has_rows ? span->row_bytes : element_bytes;
    if (has_rows) arg->strides[view->rank - 1] = element_bytes;
    for (int i = 0; i < view->rank - has_rows; i++) {
        if (view->shape[i] == 1) continue;
        int64_t reach;
        if (__builtin_mul_overflow(view->shape[i] - 1, view->strides[i], &reach) ||
            reach > most - bytes)
            return refuse_strides(name, view, "overflow its size", error);
        bytes += reach;
        arg->strides[i] = view->strides[i];
    }
    span->rows = 1;
    span->row_bytes = span->stride = span->bytes = bytes;
    return LQ_OK;
}

/* From the least stride up, each axis must step over all that the ones before it cover. */
lq_status lq_check_distinct_rows(const lq_strided_arg *arg, lq_error *error) {
    const lq_arg *span = &arg->span;
    for (int i = 0; i < span->rank - 1 && span->rows; i++) {
        if (span->shape[i] == 1) continue;
        int64_t covered = stored_bytes(span->type, span->cols);
        for (int j = 0; j < span->rank - 1; j++)
            if (j != i && arg->strides[j] <= arg->strides[i])
                covered += (span->shape[j] - 1) * arg->strides[j];
        if (arg->strides[i] < covered)
            return lq_fail(error, LQ_BAD_OVERLAP, "%s has strides %s, so its rows overlap",
                           span->name, lq_format_shape(span->rank, arg->strides).text);
    }
    return LQ_OK;
}
