/* Packing the weights of lq_linear, and getting them back. */
#include "dispatch/products/packed.h"
#include "dispatch/products/quantising.h"
#include "dispatch/weight.h"
#include "dispatch/workspace.h"

/* Some rows of some experts as the caller stores them, and their place in the buffer. */
typedef struct {
    lq_runner runner;
    lq_packed packed;
    lq_weight_arg w;
    int64_t first_expert, first_row;
} transfer;

static lq_status check_range(const char *name, int64_t first, int64_t count, int64_t total,
                             lq_error *error) {
    if (first >= 0 && count <= total && first <= total - count) return LQ_OK;
    return lq_fail(error, LQ_BAD_VALUE, "%s is %lld and w has %lld, but there are %lld in all",
                   name, (long long)first, (long long)count, (long long)total);
}

/* ---- Packing ---- */

static lq_status check_width(int64_t width, lq_error *error) {
    if (width == SHORT_RUN || width % LONG_RUN == 0) return LQ_OK;
    return lq_fail(error, LQ_BAD_VALUE,
                   "w_col_block_size is %lld; it must be 0, 16 or a multiple of 32",
                   (long long)width);
}

static lq_status check_quantising(const lq_arg *w, const lq_linear_pack_options *o,
                                  lq_error *error) {
    const int64_t width = o->w_col_block_size;
    LQ_TRY(lq_check_type("quantize_to", o->quantize_to, TYPES_INTEGER, error));
    if (o->w_row_block_size != 1 || !width || STRETCH / 2 % width)
        return lq_fail(
            error, LQ_BAD_VALUE,
            "w_row_block_size is %lld and w_col_block_size is %lld; quantize_to needs 1, "
            "and 16, 32, 64 or 128",
            (long long)o->w_row_block_size, (long long)width);
    if (w->cols % 2 == 0 || o->quantize_to != LQ_INT4) return LQ_OK;
    return lq_fail(error, LQ_BAD_SHAPE,
                   "w has shape %s, but quantize_to int4 needs an even last axis",
                   lq_format_shape(w->rank, w->shape).text);
}

/* One whole matrix, as the panels hold it. */
static lq_operand packed_form(const lq_weight_arg *w, const lq_linear_pack_options *o) {
    lq_operand form = {.values.type = o->quantize_to ? o->quantize_to : w->codes.type,
                       .scale.type = o->quantize_to ? QUANTISED_SCALE_TYPE : w->scale.type,
                       .shift.type = w->shift.type,
                       .block = w->block,
                       .rows = o->rows ? o->rows : w->rows,
                       .cols = w->codes.cols};
    if (!o->w_row_block_size) form.block.height = max_i64(form.rows, 1);
    if (is_gguf(w->codes.type)) {
        const lq_gguf_format *blocks = &gguf_formats[w->codes.type];
        form.scale.type = blocks->scale_type;
        form.shift.type = blocks->shift_type;
        form.block = (lq_block){1, blocks->run};
    }
    return form;
}

/* A range of rows must be whole panels and blocks, unless it ends with the matrix. */
static lq_status check_rows_to_pack(const transfer *t, lq_error *error) {
    const lq_operand *whole = &t->packed.w;
    const int64_t height = whole->scale.type ? whole->block.height : 1;
    LQ_TRY(check_range("first_row", t->first_row, t->w.rows, whole->rows, error));
    const int64_t end = t->first_row + t->w.rows, inner_end = end < whole->rows ? end : 0;
    if (t->first_row % LQ_LINEAR_ROW_STEP == 0 && t->first_row % height == 0 &&
        inner_end % LQ_LINEAR_ROW_STEP == 0 && inner_end % height == 0)
        return LQ_OK;
    return lq_fail(error, LQ_BAD_VALUE,
                   "first_row is %lld and w has %lld rows; a range must start and end at multiples "
                   "of %d and of w_row_block_size",
                   (long long)t->first_row, (long long)t->w.rows, LQ_LINEAR_ROW_STEP);
}

static lq_status check_packing(const lq_context *context, const lq_tensor *w,
                               const lq_tensor *w_scale, const lq_tensor *w_shift,
                               const lq_tensor *w_tensor_scale,
                               const lq_linear_pack_options *options, transfer *t, size_t *size,
                               lq_error *error) {
    lq_linear_pack_options o = LQ_LINEAR_PACK_DEFAULTS;
    lq_packed *p = &t->packed;
    LQ_TRY(lq_read_struct("options", options, offsetof(lq_linear_pack_options, rows), &o, error));
    LQ_TRY(lq_resolve_context(context, &t->runner, error));
    LQ_TRY(lq_check_integer("rows", o.rows, 0, INT64_MAX, error));
    LQ_TRY(lq_check_integer("experts", o.experts, 0, INT64_MAX, error));
    LQ_TRY(check_width(o.w_col_block_size, error));
    LQ_TRY(lq_check_weight(
        w, w_scale, w_shift, w_tensor_scale, (lq_block){o.w_row_block_size, o.w_col_block_size},
        o.quantize_to ? TYPES_FLOAT : TYPES_QUANTISED | TYPES_UNSCALED, &t->w, error));
    if (w_shift && !is_integer(w->type))
        return lq_fail(error, LQ_BAD_TYPE, "w_shift is given, but w is %s, which takes none",
                       lq_type_name(w->type));
    if (o.quantize_to) LQ_TRY(check_quantising(&t->w.codes, &o, error));
    p->w = packed_form(&t->w, &o);
    p->experts = o.experts ? o.experts : t->w.experts;
    t->first_expert = o.first_expert;
    t->first_row = o.first_row;
    LQ_TRY(check_range("first_expert", o.first_expert, t->w.experts, p->experts, error));
    LQ_TRY(check_rows_to_pack(t, error));

    p->is_stack = w->rank == 3 || o.experts;
    p->has_tensor_scales = w_tensor_scale;
    /* Only an empty tensor can have so long an axis. */
    const bool is_vast = max_i64(p->w.rows, t->w.codes.cols) > INT64_MAX >> 8;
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
    const lq_arg *given = &t->w.tensor_scale;
    const int64_t size = sizeof(float), step = given->cols == 1 ? 0 : size;
    uint8_t *packed =
        expert_at(&t->packed, t->first_expert + index) + PACKED_HEADER_BYTES + t->first_row * size;
    for (int64_t row = 0; given->data && row < t->w.rows; row++) {
        uint8_t *value = given->data + (index * t->w.rows + row) * step;
        if (to_buffer) memcpy(packed + row * size, value, size);
        if (!to_buffer && (step || index + row == 0)) memcpy(value, packed + row * size, size);
    }
}

/* Here a "row" of the part is one panel, and panels are counted through all the experts. */
static void pack_part(void *job, lq_part part) {
    const transfer *t = job;
    const int64_t nr = t->packed.layout.kernels->nr, panels = divide_up(t->w.rows, nr);
    for (int64_t i = part.row; i < part.row + part.rows; i++) {
        const lq_operand corner = operand_from(matrix_of(&t->w, i / panels), i % panels * nr, 0);
        const int64_t panel = t->first_row / nr + i % panels;
        uint8_t *matrix = expert_at(&t->packed, t->first_expert + i / panels);
        if (corner.values.type == t->packed.w.values.type)
            lq_pack_panel(&t->packed.layout, &corner, panel, matrix);
        else
            lq_quantise_panel(t->runner.isa, &t->packed.layout, corner.values, panel, matrix);
    }
}

lq_status lq_linear_pack(const lq_context *context, const lq_tensor *w, const lq_tensor *w_scale,
                         const lq_tensor *w_shift, const lq_tensor *w_tensor_scale,
                         lq_buffer packed, const lq_linear_pack_options *options, lq_error *error) {
    transfer t = {0};
    size_t size = 0;
    LQ_TRY(check_packing(context, w, w_scale, w_shift, w_tensor_scale, options, &t, &size, error));
    LQ_TRY(lq_check_buffer("packed", packed, size, &t.packed.buffer, error));
    LQ_TRY(lq_check_memory(1,
                           (const lq_arg *[]){&t.packed.buffer, &t.w.codes, &t.w.scale, &t.w.shift,
                                              &t.w.tensor_scale, NULL},
                           error));

    if (!t.packed.experts) lq_write_header(&t.runner, &t.packed, 0);
    for (int64_t i = 0; i < t.w.experts; i++) {
        if (!t.first_row) lq_write_header(&t.runner, &t.packed, t.first_expert + i);
        copy_tensor_scales(&t, i, true);
    }
    const int64_t nr = t.packed.layout.kernels->nr, panel_size = nr * t.w.codes.cols;
    lq_run_parts(&t.runner, t.w.experts * divide_up(t.w.rows, nr), panel_size,
                 (lq_block){1, max_i64(panel_size, 1)}, pack_part, &t);
    return LQ_OK;
}

/* ---- Unpacking ---- */

static lq_status check_wanted(const char *name, const lq_tensor *tensor, lq_type packed_type,
                              const transfer *t, lq_arg *arg, lq_error *error) {
    if (!tensor) return LQ_OK;
    if (!packed_type || is_gguf(t->w.codes.type))
        return lq_fail(error, LQ_BAD_TYPE, "%s is given, but packed has none", name);
    return lq_check_per_block(name, tensor, 1 << packed_type, &t->w, arg, error);
}

static lq_status check_unpacking(const lq_tensor *w, const lq_tensor *w_scale,
                                 const lq_tensor *w_shift, const lq_tensor *w_tensor_scale,
                                 transfer *t, lq_error *error) {
    const lq_operand *whole = &t->packed.w;
    LQ_TRY(lq_check_codes(w, 1 << whole->values.type, &t->w, error));
    t->w.block = whole->block;
    if (t->w.codes.cols != whole->cols)
        return lq_fail(error, LQ_BAD_SHAPE,
                       "w has shape %s; its last axis must be %lld to match packed",
                       lq_format_shape(w->rank, w->shape).text, (long long)whole->cols);
    LQ_TRY(check_range("first_expert", t->first_expert, t->w.experts, t->packed.experts, error));
    LQ_TRY(check_range("first_row", t->first_row, t->w.rows, whole->rows, error));
    if (whole->scale.type && t->first_row % whole->block.height)
        return lq_fail(error, LQ_BAD_VALUE,
                       "first_row is %lld; it must be a multiple of %lld, where blocks start",
                       (long long)t->first_row, (long long)whole->block.height);
    LQ_TRY(check_wanted("w_scale", w_scale, whole->scale.type, t, &t->w.scale, error));
    LQ_TRY(check_wanted("w_shift", w_shift, whole->shift.type, t, &t->w.shift, error));
    if (w_tensor_scale && !t->packed.has_tensor_scales)
        return lq_fail(error, LQ_BAD_TYPE, "w_tensor_scale is given, but packed has none");
    LQ_TRY(lq_check_tensor_scale(w_tensor_scale, &t->w, error));
    for (int64_t i = 0; i < t->w.experts; i++)
        LQ_TRY(lq_check_expert(&t->packed, t->first_expert + i, error));
    return lq_check_memory(4,
                           (const lq_arg *[]){&t->w.codes, &t->w.scale, &t->w.shift,
                                              &t->w.tensor_scale, &t->packed.buffer, NULL},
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
    for (int64_t i = 0; i < t.w.experts; i++) {
        const lq_operand rows = matrix_of(&t.w, i);
        lq_unpack_rows(&t.packed.layout, expert_at(&t.packed, t.first_expert + i), t.first_row,
                       &rows);
        copy_tensor_scales(&t, i, false);
    }
    return LQ_OK;
}
