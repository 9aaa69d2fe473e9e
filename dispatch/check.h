/* Checks of arguments. Each returns LQ_OK, or a status with a message that names the argument. */
#ifndef LQ_DISPATCH_CHECK_H
#define LQ_DISPATCH_CHECK_H

#include <string.h>

#include "kernels/tile.h"

#define LQ_TRY(call)                          \
    do {                                      \
        lq_status failure = (call);           \
        if (failure != LQ_OK) return failure; \
    } while (0)

__attribute__((format(printf, 2, 3), cold)) void lq_describe(lq_error *error, const char *format,
                                                             ...);

/* Writes the message and yields the status; a macro so that static analysis can follow that. */
#define lq_fail(error, status, ...) (lq_describe(error, __VA_ARGS__), status)

/* ---- Attributes ---- */

lq_status lq_check_pointer(const char *name, const void *pointer, lq_error *error);

/* Copies the caller's context or options, if any, over `defaults`. A program that was built against
 * an older header passes a shorter struct, so the fields that it lacks keep their defaults.
 * `oldest_size` is the struct's size in the first version that had it. */
lq_status lq_read_struct(const char *name, const void *given, size_t oldest_size, void *defaults,
                         lq_error *error);

lq_status lq_check_integer(const char *name, int64_t value, int64_t least, int64_t most,
                           lq_error *error);
lq_status lq_check_finite(const char *name, float value, lq_error *error);
/* Takes 0, and [least, most], which must not be negative. */
lq_status lq_check_zero_or_within(const char *name, float value, float least, float most,
                                  lq_error *error);
/* Checks that `type` can be written in that mode. */
lq_status lq_check_round_mode(lq_round_mode mode, lq_type type, lq_rounding *rounding,
                              lq_error *error);

/* Sets of types. */
enum {
    TYPES_FLOAT = 1 << LQ_F32 | 1 << LQ_F16 | 1 << LQ_BF16,
    TYPES_FLOAT8 = 1 << LQ_E4M3 | 1 << LQ_E5M2 | 1 << LQ_HIF8,
    TYPES_INTEGER = 1 << LQ_INT8 | 1 << LQ_INT4,
    TYPES_QUANTISED = TYPES_FLOAT8 | TYPES_INTEGER | 1 << LQ_E2M1,
    TYPES_SCALE = TYPES_FLOAT | 1 << LQ_E8M0,
    TYPES_INDEX = 1 << LQ_INT32 | 1 << LQ_INT64,
    TYPES_GGUF = (2 << LQ_GGUF_NVFP4) - (1 << LQ_Q4_0),
    TYPES_ANY = (1 << TYPE_COUNT) - (1 << LQ_F32)
};
_Static_assert(TYPE_COUNT < 31, "a set of types has outgrown an int");

/* `subject` starts the message: "dst_type", or "the type of x". */
lq_status lq_check_type(const char *subject, lq_type type, unsigned types, lq_error *error);

/* ---- Tensors ---- */

/* A checked tensor, seen as rows. An optional one that is absent is all zeros. */
typedef struct lq_arg {
    const char *name;
    uint8_t *data;
    lq_type type;
    int rank;
    const int64_t *shape;
    int64_t rows, cols; /* `rows` is 0 if there are no elements */
    int64_t row_bytes, stride;
    int64_t bytes; /* from the first to past the last */
} lq_arg;

/* Checks all but the data pointer, which lq_check_memory does last. */
lq_status lq_check_tensor(const char *name, const lq_tensor *tensor, unsigned types, int least_rank,
                          int most_rank, lq_arg *arg, lq_error *error);

/* Checks a shape that follows from the arguments named in `source`. */
lq_status lq_check_shape(const lq_arg *arg, int rank, const int64_t *shape, const char *source,
                         lq_error *error);

/* lq_check_tensor, and then lq_check_shape. */
lq_status lq_check_shaped(const char *name, const lq_tensor *tensor, unsigned types, int rank,
                          const int64_t *shape, const char *source, lq_arg *arg, lq_error *error);

/* Checks that a tensor, if there is one, has the type of `other`. */
lq_status lq_check_same_type(const char *name, const lq_tensor *tensor, const lq_arg *other,
                             lq_error *error);

/* Checks the output y, which has x's shape. Messages call its type dst_type. */
lq_status lq_check_y(const lq_tensor *tensor, unsigned types, const lq_arg *x, lq_arg *y,
                     lq_error *error);

/* Checks an output that is a single f32. */
lq_status lq_check_number(const char *name, const lq_tensor *tensor, lq_arg *arg, lq_error *error);

/* Checks that a buffer holds `needed` bytes, and describes those for lq_check_memory. */
lq_status lq_check_buffer(const char *name, lq_buffer buffer, size_t needed, lq_arg *arg,
                          lq_error *error);

/* Checks that each argument has its data, and that none overlaps an output. The list starts with
 * the outputs and ends with NULL. */
lq_status lq_check_memory(int outputs, const lq_arg *const *args, lq_error *error);

typedef struct lq_text {
    char text[80];
} lq_text;

/* A shape as "[2, 3]", cut short if it is very long. */
lq_text lq_format_shape(int rank, const int64_t *shape);
/* Safe under any floating-point mode, even for a signalling NaN. */
lq_text lq_format_float(float value);

/* An element of a tensor of TYPES_INDEX. */
static inline int64_t lq_index_at(const lq_arg *indices, int64_t row, int64_t col) {
    const uint8_t *start = indices->data + row * indices->stride;
    if (indices->type == LQ_INT32) {
        int32_t narrow;
        memcpy(&narrow, start + bytes_of(LQ_INT32, col), sizeof narrow);
        return narrow;
    }
    int64_t wide;
    memcpy(&wide, start + bytes_of(LQ_INT64, col), sizeof wide);
    return wide;
}

/* All of x and y, for the kernels. */
lq_tile lq_tile_of(const lq_arg *x, const lq_arg *y, lq_rounding rounding);

static inline lq_grid lq_grid_of(const lq_arg *arg) {
    return (lq_grid){arg->data, arg->stride, arg->type};
}

#endif
