#include "dispatch/weight.h"

#include "dispatch/elementwise/blocks.h"

lq_status lq_check_codes(const lq_tensor *w, unsigned types, lq_weight_arg *arg, lq_error *error) {
    *arg = (lq_weight_arg){0};
    LQ_TRY(lq_check_tensor("w", w, types, 2, 3, &arg->codes, error));
    arg->experts = w->rank == 3 ? w->shape[0] : 1;
    arg->rows = w->shape[w->rank - 2];
    return LQ_OK;
}

lq_status lq_check_per_block(const char *name, const lq_tensor *tensor, unsigned types,
                             const lq_weight_arg *w, lq_arg *arg, lq_error *error) {
    int64_t shape[3];
    LQ_TRY(lq_scale_shape(&w->codes, w->block, NULL, shape, error));
    return lq_check_shaped(name, tensor, types, w->codes.rank, shape, "w and its block sizes", arg,
                           error);
}

static lq_status check_scales(const lq_tensor *scale, const lq_tensor *shift, lq_weight_arg *w,
                              lq_error *error) {
    if (!(TYPES_QUANTISED >> w->codes.type & 1)) {
        if (!scale && !shift) return LQ_OK;
        return lq_fail(error, LQ_BAD_TYPE, "%s is given, but w is %s, which takes none",
                       shift ? "w_shift" : "w_scale", lq_type_name(w->codes.type));
    }
    LQ_TRY(lq_check_per_block("w_scale", scale, TYPES_W_SCALE, w, &w->scale, error));
    return shift ? lq_check_per_block("w_shift", shift, TYPES_FLOAT, w, &w->shift, error) : LQ_OK;
}

lq_status lq_check_tensor_scale(const lq_tensor *tensor, lq_weight_arg *w, lq_error *error) {
    int64_t rows;
    if (!tensor) return LQ_OK;
    LQ_TRY(lq_check_tensor("w_tensor_scale", tensor, 1 << LQ_F32, 1, 1, &w->tensor_scale, error));
    const int64_t count = w->tensor_scale.cols;
    if (count == 1 || (!__builtin_mul_overflow(w->experts, w->rows, &rows) && count == rows))
        return LQ_OK;
    return lq_fail(error, LQ_BAD_SHAPE,
                   "w_tensor_scale has %lld values; it needs one, or one for each row of w, which "
                   "has shape %s",
                   (long long)count, lq_format_shape(w->codes.rank, w->codes.shape).text);
}

lq_status lq_check_weight(const lq_tensor *w, const lq_tensor *w_scale, const lq_tensor *w_shift,
                          const lq_tensor *w_tensor_scale, lq_block sizes, unsigned types,
                          lq_weight_arg *arg, lq_error *error) {
    LQ_TRY(lq_check_codes(w, types, arg, error));
    LQ_TRY(lq_check_block_size("w_row_block_size", sizes.height, arg->rows, &arg->block.height,
                               error));
    LQ_TRY(lq_check_block_width("w_col_block_size", sizes.width, &arg->codes, &arg->block.width,
                                error));
    LQ_TRY(check_scales(w_scale, w_shift, arg, error));
    return lq_check_tensor_scale(w_tensor_scale, arg, error);
}

static const lq_tensor *part_or_null(const lq_tensor *part) { return part->type ? part : NULL; }

lq_status lq_read_weight(const lq_weight *given, unsigned types, lq_weight *copy,
                         lq_weight_arg *arg, lq_error *error) {
    copy->struct_size = sizeof *copy;
    LQ_TRY(lq_check_pointer("w", given, error));
    LQ_TRY(lq_read_struct("w", given, sizeof *copy, copy, error));
    return lq_check_weight(part_or_null(&copy->codes), part_or_null(&copy->scale),
                           part_or_null(&copy->shift), part_or_null(&copy->tensor_scale),
                           (lq_block){copy->row_block_size, copy->col_block_size}, types, arg,
                           error);
}
