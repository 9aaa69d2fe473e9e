/* Packing the weights of lq_linear, and getting them back. */
#include "dispatch/elementwise/blocks.h"
#include "dispatch/products/packed.h"
#include "dispatch/workspace.h"

enum {
    TYPES_UNSCALED = 1 << LQ_F16 | 1 << LQ_BF16,
    TYPES_W_SCALE = TYPES_FLOAT | 1 << LQ_E8M0 | 1 << LQ_E4M3
};

/* Some experts as the caller stores them, and their place in the buffer. */
typedef struct {
    lq_runner runner;
    lq_packed packed;
    lq_arg w, scale, shift, tensor_scale;
    int64_t experts, rows; /* in the tensors */
    int64_t first_expert, first_row;
} transfer;

static lq_operand expert_of(const transfer *t, int64_t index) {
    const lq_operand stack = {.values = lq_grid_of(&t->w),
                              .scale = lq_grid_of(&t->scale),
                              .shift = lq_grid_of(&t->shift),
                              .block = t->packed.w.block,
                              .rows = t->rows,
                              .cols = t->w.cols};
    return operand_at(stack, index);
}

static lq_status check_w(const lq_tensor *w, unsigned types, transfer *t, lq_error *error) {
    LQ_TRY(lq_check_tensor("w", w, types, 2, 3, &t->w, error));
    t->experts = w->rank == 3 ? w->shape[0] : 1;
    t->rows = w->shape[w->rank - 2];
    return LQ_OK;
}

static lq_status check_per_block(const char *name, const lq_tensor *tensor, unsigned types,
                                 const transfer *t, lq_arg *arg, lq_error *error) {
    int64_t shape[3];
    LQ_TRY(lq_scale_shape(&t->w, t->packed.w.block, NULL, shape, error));
    return lq_check_shaped(name, tensor, types, t->w.rank, shape, "w and its block sizes", arg,
                           error);
}

static lq_status check_tensor_scale(const lq_tensor *tensor, transfer *t, lq_error *error) {
    int64_t rows;
    if (!tensor) return LQ_OK;
    LQ_TRY(lq_check_tensor("w_tensor_scale", tensor, 1 << LQ_F32, 1, 1, &t->tensor_scale, error));
    const int64_t count = t->tensor_scale.cols;
    if (count == 1 || (!__builtin_mul_overflow(t->experts, t->rows, &rows) && count == rows))
        return LQ_OK;
    return lq_fail(error, LQ_BAD_SHAPE,
                   "w_tensor_scale has %lld values; it needs one, or one for each row of w, which "
                   "has shape %s",
                   (long long)count, lq_format_shape(t->w.rank, t->w.shape).text);
}

static lq_status check_range(const char *name, int64_t first, int64_t count, int64_t total,
                             lq_error *error) {
    if (first >= 0 && count <= total && first <= total - count) return LQ_OK;
    return lq_fail(error, LQ_BAD_VALUE, "%s is %lld and w has %lld, but there are %lld in all",
                   name, (long long)first, (long long)count, (long long)total);
}

/* ---- Packing ---- */

static lq_status check_scales(const lq_tensor *w_scale, const lq_tensor *w_shift,
                              const lq_linear_pack_options *o, transfer *t, lq_error *error) {
    lq_block *block = &t->packed.w.block;
    const int64_t width = o->w_col_block_size;
    LQ_TRY(lq_check_block_size("w_row_block_size", o->w_row_block_size, t->rows, &block->height,
                               error));
    LQ_TRY(lq_check_block_size("w_col_block_size", width, t->w.cols, &block->width, error));
    if (width != SHORT_RUN && width % LONG_RUN)
        return lq_fail(error, LQ_BAD_VALUE,
                       "w_col_block_size is %lld; it must be 0, 16 or a multiple of 32",
                       (long long)width);
    if ((w_scale && is_float(t->w.type)) || (w_shift && !is_integer(t->w.type)))
        return lq_fail(error, LQ_BAD_TYPE, "%s is given, but w is %s, which takes none",
                       w_shift ? "w_shift" : "w_scale", lq_type_name(t->w.type));
    if (is_float(t->w.type)) return LQ_OK;
    LQ_TRY(check_per_block("w_scale", w_scale, TYPES_W_SCALE, t, &t->scale, error));
    return w_shift ? check_per_block("w_shift", w_shift, TYPES_FLOAT, t, &t->shift, error) : LQ_OK;
}

static lq_status check_packing(const lq_context *context, const lq_tensor *w,
                               const lq_tensor *w_scale, const lq_tensor *w_shift,
                               const lq_tensor *w_tensor_scale,
                               const lq_linear_pack_options *options, transfer *t, size_t *size,
                               lq_error *error) {
    lq_linear_pack_options o = LQ_LINEAR_PACK_DEFAULTS;
    lq_packed *p = &t->packed;
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &t->runner, error));
    LQ_TRY(check_w(w, TYPES_QUANTISED | TYPES_UNSCALED, t, error));
    LQ_TRY(check_scales(w_scale, w_shift, &o, t, error));
    LQ_TRY(check_tensor_scale(w_tensor_scale, t, error));
    LQ_TRY(lq_check_integer("experts", o.experts, 0, INT64_MAX, error));
    p->experts = o.experts ? o.experts : t->experts;
    t->first_expert = o.first_expert;
    LQ_TRY(check_range("first_expert", o.first_expert, t->experts, p->experts, error));

    p->w = (lq_operand){.values.type = t->w.type,
                        .scale.type = t->scale.type,
                        .shift.type = t->shift.type,
                        .block = p->w.block,
                        .rows = t->rows,
                        .cols = t->w.cols};
    p->is_stack = w->rank == 3 || o.experts;
    p->has_tensor_scales = w_tensor_scale;
    /* Only an empty tensor can have so long an axis. */
    const bool is_vast = max_i64(t->rows, t->w.cols) > INT64_MAX >> 8;
    if (!is_vast && (*size = lq_lay_out_packed(&t->runner, p)) != SIZE_MAX) return LQ_OK;
    return lq_fail(error, LQ_BAD_SHAPE,
                   "w has shape %s; for %lld experts, its packed size overflows",
                   lq_format_shape(w->rank, w->shape).text, (long long)p->experts);
}

size_t lq_linear_packed_size(const lq_context *context, const lq_tensor *w,
                             const lq_tensor *w_scale, const lq_tensor *w_shift,
                             const lq_tensor *w_tensor_scale, const lq_linear_pack_options *options,
                             lq_error *error) {
    transfer t = {0};
    size_t size = 0;
    return check_packing(context, w, w_scale, w_shift, w_tensor_scale, options, &t, &size, error)
               ? 0
               : size;
}

/* The buffer has a tensor scale for each row. The caller may have just one for them all. */
static void copy_tensor_scales(const transfer *t, int64_t index, bool to_buffer) {
    const lq_arg *given = &t->tensor_scale;
    const int64_t size = sizeof(float), step = given->cols == 1 ? 0 : size;
    uint8_t *packed =
        expert_at(&t->packed, t->first_expert + index) + PACKED_HEADER_BYTES + t->first_row * size;
    for (int64_t row = 0; given->data && row < t->rows; row++) {
        uint8_t *value = given->data + (index * t->rows + row) * step;
        if (to_buffer) memcpy(packed + row * size, value, size);
        if (!to_buffer && (step || index + row == 0)) memcpy(value, packed + row * size, size);
    }
}

/* Here a "row" of the part is one panel, and panels are counted through all the experts. */
static void pack_part(void *job, lq_part part) {
    const transfer *t = job;
    const int64_t nr = t->packed.layout.kernels->nr, panels = divide_up(t->rows, nr);
    for (int64_t i = part.row; i < part.row + part.rows; i++) {
        const lq_operand w = expert_of(t, i / panels);
        lq_pack_panel(&t->packed.layout, &w, lq_grid_at(w.values, i % panels * nr, 0), i % panels,
                      expert_at(&t->packed, t->first_expert + i / panels));
    }
}

lq_status lq_linear_pack(const lq_context *context, const lq_tensor *w, const lq_tensor *w_scale,
                         const lq_tensor *w_shift, const lq_tensor *w_tensor_scale,
                         lq_buffer packed, const lq_linear_pack_options *options, lq_error *error) {
    transfer t = {0};
    size_t size = 0;
    LQ_TRY(check_packing(context, w, w_scale, w_shift, w_tensor_scale, options, &t, &size, error));
    LQ_TRY(lq_check_buffer("packed", packed, size, &t.packed.buffer, error));
    LQ_TRY(lq_check_memory(
        1, (const lq_arg *[]){&t.packed.buffer, &t.w, &t.scale, &t.shift, &t.tensor_scale, NULL},
        error));

    if (!t.packed.experts) lq_write_header(&t.runner, &t.packed, 0);
    for (int64_t i = 0; i < t.experts; i++) {
        lq_write_header(&t.runner, &t.packed, t.first_expert + i);
        copy_tensor_scales(&t, i, true);
    }
    const int64_t nr = t.packed.layout.kernels->nr, panel_size = nr * t.w.cols;
    lq_run_parts(&t.runner, t.experts * divide_up(t.rows, nr), panel_size,
                 (lq_block){1, max_i64(panel_size, 1)}, pack_part, &t);
    return LQ_OK;
}

/* ---- Unpacking ---- */

static lq_status check_wanted(const char *name, const lq_tensor *tensor, lq_type packed_type,
                              const transfer *t, lq_arg *arg, lq_error *error) {
    if (!tensor) return LQ_OK;
    if (!packed_type) return lq_fail(error, LQ_BAD_TYPE, "%s is given, but packed has none", name);
    return check_per_block(name, tensor, 1 << packed_type, t, arg, error);
}

static lq_status check_unpacking(const lq_tensor *w, const lq_tensor *w_scale,
                                 const lq_tensor *w_shift, const lq_tensor *w_tensor_scale,
                                 transfer *t, lq_error *error) {
    const lq_operand *whole = &t->packed.w;
    LQ_TRY(check_w(w, 1 << whole->values.type, t, error));
    if (t->w.cols != whole->cols)
        return lq_fail(error, LQ_BAD_SHAPE,
                       "w has shape %s; its last axis must be %lld to match packed",
                       lq_format_shape(w->rank, w->shape).text, (long long)whole->cols);
    LQ_TRY(check_range("first_expert", t->first_expert, t->experts, t->packed.experts, error));
    LQ_TRY(check_range("first_row", t->first_row, t->rows, whole->rows, error));
    if (whole->scale.type && t->first_row % whole->block.height)
        return lq_fail(error, LQ_BAD_VALUE,
                       "first_row is %lld; it must be a multiple of %lld, where blocks start",
                       (long long)t->first_row, (long long)whole->block.height);
    LQ_TRY(check_wanted("w_scale", w_scale, whole->scale.type, t, &t->scale, error));
    LQ_TRY(check_wanted("w_shift", w_shift, whole->shift.type, t, &t->shift, error));
    if (w_tensor_scale && !t->packed.has_tensor_scales)
        return lq_fail(error, LQ_BAD_TYPE, "w_tensor_scale is given, but packed has none");
    LQ_TRY(check_tensor_scale(w_tensor_scale, t, error));
    for (int64_t i = 0; i < t->experts; i++)
        LQ_TRY(lq_check_expert(&t->packed, t->first_expert + i, error));
    return lq_check_memory(
        4,
        (const lq_arg *[]){&t->w, &t->scale, &t->shift, &t->tensor_scale, &t->packed.buffer, NULL},
        error);
}

lq_status lq_linear_unpack(const lq_context *context, lq_buffer packed, const lq_tensor *w,
                           const lq_tensor *w_scale, const lq_tensor *w_shift,
                           const lq_tensor *w_tensor_scale, const lq_linear_unpack_options *options,
                           lq_error *error) {
    lq_linear_unpack_options o = LQ_LINEAR_UNPACK_DEFAULTS;
    transfer t = {0};
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &t.runner, error));
    LQ_TRY(lq_open_packed(&t.runner, packed, &t.packed, error));
    t.first_expert = o.first_expert;
    t.first_row = o.first_row;
    LQ_TRY(check_unpacking(w, w_scale, w_shift, w_tensor_scale, &t, error));
    for (int64_t i = 0; i < t.experts; i++) {
        const lq_operand rows = expert_of(&t, i);
        lq_unpack_rows(&t.packed.layout, expert_at(&t.packed, t.first_expert + i), t.first_row,
                       &rows);
        copy_tensor_scales(&t, i, false);
    }
    return LQ_OK;
}
