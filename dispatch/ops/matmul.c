/* The checks of lq_matmul. */
#include "dispatch/products/matmul.h"
#include "dispatch/elementwise/blocks.h"

size_t lq_matmul_workspace_size(const lq_context *context) {
    lq_runner runner;
    return lq_resolve_context(context, &runner, NULL) ? 0 : lq_matmul_room(&runner);
}

/* a is checked like a weight, though its messages have other names. */
static lq_status check_a(const lq_tensor *codes, const lq_tensor *scale,
                         const lq_matmul_options *options, lq_weight_arg *a, lq_error *error) {
    LQ_TRY(lq_check_tensor("a", codes, TYPES_FLOAT | TYPES_QUANTISED, 2, 2, &a->codes, error));
    a->rows = codes->shape[0];
    a->block.height = 1;
    LQ_TRY(lq_check_block_width("a_col_block_size", options->a_col_block_size, &a->codes,
                                &a->block.width, error));
    const int64_t shape[] = {a->rows, divide_up(a->codes.cols, a->block.width)};
    if (!is_float(a->codes.type))
        return lq_check_shaped("a_scale", scale, TYPES_W_SCALE, 2, shape, "a and a_col_block_size",
                               &a->scale, error);
    if (!scale) return LQ_OK;
    return lq_fail(error, LQ_BAD_TYPE, "a_scale is given, but a is %s, which takes no scales",
                   lq_type_name(a->codes.type));
}

static lq_status check_w(const lq_tensor *codes, const lq_tensor *scale,
                         const lq_matmul_options *options, const lq_arg *a, const lq_groups *groups,
                         lq_weight_arg *w, lq_error *error) {
    LQ_TRY(lq_check_codes(codes, TYPES_QUANTISED, w, error));
    const int64_t *shape = w->codes.shape;
    int rank = w->codes.rank;
    if (w->codes.cols != a->cols)
        return lq_fail(error, LQ_BAD_SHAPE,
                       "w has shape %s and a has shape %s; their last axes must match",
                       lq_format_shape(rank, shape).text, lq_format_shape(2, a->shape).text);
    if (!groups->list.rank && rank == 3)
        return lq_fail(error, LQ_BAD_SHAPE,
                       "w has shape %s; without a group_list it must have rank 2",
                       lq_format_shape(rank, shape).text);
    if (groups->list.rank && (rank == 2 || shape[0] != groups->count))
        return lq_fail(error, LQ_BAD_SHAPE,
                       "w has shape %s; it must be [%lld, N, K] to match group_list",
                       lq_format_shape(rank, shape).text, (long long)groups->count);
    return lq_check_weight(codes, scale, NULL, NULL,
                           (lq_block){options->w_row_block_size, options->w_col_block_size},
                           TYPES_QUANTISED, w, error);
}

lq_status lq_matmul(const lq_context *context, const lq_tensor *a, const lq_tensor *a_scale,
                    const lq_tensor *w, const lq_tensor *w_scale, const lq_tensor *group_list,
                    const lq_tensor *y, lq_buffer workspace, const lq_matmul_options *options,
                    lq_error *error) {
    lq_matmul_options o = LQ_MATMUL_DEFAULTS;
    lq_matmul_call call = {0};
    lq_weight_arg left = {0};
    lq_arg out, scratch;
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &call.runner, error));
    LQ_TRY(check_a(a, a_scale, &o, &left, error));
    LQ_TRY(lq_check_groups(group_list, LQ_GROUP_ENDS, a->shape[0], "a", &call.groups, error));
    LQ_TRY(check_w(w, w_scale, &o, &left.codes, &call.groups, &call.stack, error));
    int64_t shape[] = {a->shape[0], w->shape[w->rank - 2]};
    LQ_TRY(lq_check_shaped("y", y, 1 << LQ_F32, 2, shape, "a and w", &out, error));
    LQ_TRY(lq_check_buffer("workspace", workspace, lq_matmul_room(&call.runner), &scratch, error));
    LQ_TRY(lq_check_memory(2,
                           (const lq_arg *[]){&out, &scratch, &left.codes, &left.scale,
                                              &call.stack.codes, &call.stack.scale,
                                              &call.groups.list, NULL},
                           error));

    if (!out.rows || !left.codes.cols) { /* an empty sum is 0 */
        for (int64_t i = 0; i < out.rows; i++)
            memset(out.data + i * out.stride, 0, (size_t)out.row_bytes);
        return LQ_OK;
    }
    call.a = matrix_of(&left, 0);
    call.w = matrix_of(&call.stack, 0);
    call.y = out;
    lq_run_matmul(&call, workspace.data);
    return LQ_OK;
}
