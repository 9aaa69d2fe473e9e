/* Tensor views, and their checks. */
#include <stdio.h>
#include <string.h>

#include "dispatch/check.h"

#include "dispatch/cpu.h"

lq_tensor lq_view(const void *data, lq_type type, int rank, const int64_t *shape) {
    lq_tensor view = {.data = (void *)data, .type = type, .rank = shape ? rank : 0};
    for (int i = 0; i < view.rank && i < LQ_MAX_RANK; i++) view.shape[i] = shape[i];
    return view;
}

lq_tensor lq_vector(const void *data, lq_type type, int64_t count) {
    return lq_view(data, type, 1, &count);
}

lq_tensor lq_matrix(const void *data, lq_type type, int64_t rows, int64_t cols) {
    return lq_view(data, type, 2, (const int64_t[]){rows, cols});
}

static bool has_type_in(const lq_tensor *tensor, unsigned types) {
    return is_type(tensor->type) && (types >> tensor->type & 1);
}

static lq_status refuse_type(const char *name, lq_type type, unsigned types, lq_error *error) {
    char subject[48];
    (void)snprintf(subject, sizeof subject, "the type of %s", name);
    (void)lq_check_type(subject, type, types, error); /* for its message */
    return LQ_BAD_TYPE;
}

static lq_status refuse_shape(const lq_arg *arg, const char *reason, lq_error *error) {
    return lq_fail(error, LQ_BAD_SHAPE, "%s has shape %s, %s", arg->name,
                   lq_format_shape(arg->rank, arg->shape).text, reason);
}

/* Fills in the sizes of a tensor with elements. */
static lq_status measure(lq_arg *arg, int64_t row_stride, lq_error *error) {
    /* Beyond any address space, and low enough that kernels can add and double sizes freely. */
    const int64_t most = PTRDIFF_MAX / (sizeof(void *) == 8 ? 16 : 1);
    bool overflows = arg->cols > INT64_MAX / 8; /* no element has more bytes */
    arg->rows = 1;
    for (int i = 0; i < arg->rank - 1; i++)
        overflows |= __builtin_mul_overflow(arg->rows, arg->shape[i], &arg->rows);
    arg->row_bytes = overflows ? 0 : stored_bytes(arg->type, arg->cols);
    if (!overflows && row_stride && row_stride < arg->row_bytes)
        return lq_fail(error, LQ_BAD_SHAPE, "row_stride of %s is %lld, but a row has %lld bytes",
                       arg->name, (long long)row_stride, (long long)arg->row_bytes);

    arg->stride = row_stride && arg->rows > 1 ? row_stride : arg->row_bytes;
    if (overflows || __builtin_mul_overflow(arg->rows, arg->stride, &arg->bytes) ||
        arg->bytes > most)
        return refuse_shape(
            arg, row_stride ? "whose size overflows with its row_stride" : "whose size overflows",
            error);
    arg->bytes -= arg->stride - arg->row_bytes;
    return LQ_OK;
}

lq_status lq_check_tensor(const char *name, const lq_tensor *tensor, unsigned types, int least_rank,
                          int most_rank, lq_arg *arg, lq_error *error) {
    *arg = (lq_arg){.name = name};
    if (!tensor) return lq_fail(error, LQ_BAD_POINTER, "%s is NULL", name);
    if (!has_type_in(tensor, types)) return refuse_type(name, tensor->type, types, error);
    int rank = tensor->rank;
    if (rank != least_rank && least_rank == most_rank)
        return lq_fail(error, LQ_BAD_SHAPE, "%s has rank %d; it must be %d", name, rank,
                       least_rank);
    if (rank < least_rank || rank > most_rank)
        return lq_fail(error, LQ_BAD_SHAPE, "%s has rank %d; it must be from %d to %d", name, rank,
                       least_rank, most_rank);

    arg->data = tensor->data;
    arg->type = tensor->type;
    arg->rank = rank;
    arg->shape = tensor->shape;
    arg->cols = tensor->shape[rank - 1];
    bool empty = false;
    for (int i = 0; i < rank; i++) {
        if (arg->shape[i] < 0) return refuse_shape(arg, "with a negative size", error);
        empty |= arg->shape[i] == 0;
    }
    if (arg->cols % 2 && format_of(arg->type).bits == 4)
        return refuse_shape(arg, "but 4-bit elements need an even last axis", error);
    if (is_gguf(arg->type) && arg->cols % block_elements_of(arg->type))
        return lq_fail(error, LQ_BAD_SHAPE, "%s has shape %s, but a row of %s is blocks of %d",
                       name, lq_format_shape(rank, arg->shape).text, lq_type_name(arg->type),
                       block_elements_of(arg->type));
    return empty ? LQ_OK : measure(arg, tensor->row_stride, error);
}

int64_t lq_tensor_bytes(const lq_tensor *tensor) {
    lq_arg arg;
    return lq_check_tensor("", tensor, TYPES_ANY, 1, LQ_MAX_RANK, &arg, NULL) ? -1 : arg.bytes;
}

lq_status lq_check_shape(const lq_arg *arg, int rank, const int64_t *shape, const char *source,
                         lq_error *error) {
    if (arg->rank == rank && memcmp(arg->shape, shape, (size_t)rank * sizeof *shape) == 0)
        return LQ_OK;
    return lq_fail(error, LQ_BAD_SHAPE, "%s has shape %s; it must be %s to match %s", arg->name,
                   lq_format_shape(arg->rank, arg->shape).text, lq_format_shape(rank, shape).text,
                   source);
}

lq_status lq_check_shaped(const char *name, const lq_tensor *tensor, unsigned types, int rank,
                          const int64_t *shape, const char *source, lq_arg *arg, lq_error *error) {
    LQ_TRY(lq_check_tensor(name, tensor, types, 1, LQ_MAX_RANK, arg, error));
    return lq_check_shape(arg, rank, shape, source, error);
}

lq_status lq_check_same_type(const char *name, const lq_tensor *tensor, const lq_arg *other,
                             lq_error *error) {
    if (!tensor || tensor->type == other->type) return LQ_OK;
    if (!has_type_in(tensor, TYPES_ANY)) return refuse_type(name, tensor->type, TYPES_ANY, error);
    return lq_fail(error, LQ_BAD_TYPE, "the type of %s is %s; it must be %s to match %s", name,
                   lq_type_name(tensor->type), lq_type_name(other->type), other->name);
}

lq_status lq_check_y(const lq_tensor *tensor, unsigned types, const lq_arg *x, lq_arg *y,
                     lq_error *error) {
    if (tensor) LQ_TRY(lq_check_type("dst_type (the type of y)", tensor->type, types, error));
    if (tensor && x->cols % 2 && format_of(tensor->type).bits == 4)
        return refuse_shape(x, "but the 4-bit dst_type of y needs an even last axis", error);
    return lq_check_shaped("y", tensor, types, x->rank, x->shape, x->name, y, error);
}

lq_status lq_check_number(const char *name, const lq_tensor *tensor, lq_arg *arg, lq_error *error) {
    LQ_TRY(lq_check_tensor(name, tensor, 1 << LQ_F32, 1, 1, arg, error));
    if (arg->cols == 1) return LQ_OK;
    return lq_fail(error, LQ_BAD_SHAPE, "%s has shape %s; it must be [1]", name,
                   lq_format_shape(1, arg->shape).text);
}

lq_status lq_check_buffer(const char *name, lq_buffer buffer, size_t needed, lq_arg *arg,
                          lq_error *error) {
    int64_t bytes = (int64_t)needed;
    *arg = (lq_arg){.name = name,
                    .data = buffer.data,
                    .rows = 1,
                    .row_bytes = bytes,
                    .stride = bytes,
                    .bytes = bytes};
    if (buffer.size >= needed) return LQ_OK;
    return lq_fail(error, LQ_BAD_BUFFER, "%s has %llu bytes; it needs %llu", name,
                   (unsigned long long)buffer.size, (unsigned long long)needed);
}

/* Views whose spans cross count as overlapping, unless they are separate columns of one array. */
static bool overlap(const lq_arg *a, const lq_arg *b) {
    bool ordered = (uintptr_t)a->data <= (uintptr_t)b->data;
    const lq_arg *first = ordered ? a : b, *second = ordered ? b : a;
    uintptr_t distance = (uintptr_t)second->data - (uintptr_t)first->data;
    if (distance >= (uint64_t)first->bytes || !second->bytes) return false;
    if (second->rows > 1 && second->stride != first->stride) return true;
    int64_t column = (int64_t)distance % first->stride;
    return column < first->row_bytes || column + second->row_bytes > first->stride;
}

lq_status lq_check_memory(int outputs, const lq_arg *const *args, lq_error *error) {
    for (int i = 0; args[i]; i++) {
        if (args[i]->bytes && !args[i]->data)
            return lq_fail(error, LQ_BAD_POINTER, "the data of %s is NULL", args[i]->name);
        for (int j = 0; j < i && j < outputs; j++)
            if (overlap(args[j], args[i]))
                return lq_fail(error, LQ_BAD_OVERLAP, "%s overlaps %s", args[j]->name,
                               args[i]->name);
    }
    return LQ_OK;
}

lq_tile lq_tile_of(const lq_arg *x, const lq_arg *y, lq_rounding rounding) {
    /* Below this the output is likely to be in cache when it is next read. */
    enum { STREAMING_BYTES = 16 << 20 };
    bool stream = x->rows * (x->row_bytes + y->row_bytes) > STREAMING_BYTES;
    return (lq_tile){.x = x->data,
                     .y = y->data,
                     .rows = x->rows,
                     .cols = x->cols,
                     .x_stride = x->stride,
                     .y_stride = y->stride,
                     .from = x->type,
                     .to = y->type,
                     .stream = stream,
                     .fans = stream && x->stride == x->row_bytes && has_fast_fans(),
                     .rounding = rounding};
}
