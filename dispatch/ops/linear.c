/* The checks of lq_linear. */
#include "dispatch/products/linear.h"
#include "dispatch/elementwise/blocks.h"
#include "dispatch/products/routes.h"

enum { TYPES_X_CODES = TYPES_INTEGER | 1 << LQ_E2M1 };

static lq_status check_x_block(int64_t size, const lq_arg *x, lq_block *block, lq_error *error) {
    block->height = 1;
    LQ_TRY(lq_check_block_size("x_col_block_size", size, x->cols, &block->width, error));
    if (size % LONG_RUN == 0) return LQ_OK;
    return lq_fail(error, LQ_BAD_VALUE,
                   "x_col_block_size is %lld; it must be 0 or a multiple of 32", (long long)size);
}

static lq_status check_routing(const lq_tensor *expert_ids, const lq_arg *x, lq_linear_call *c,
                               lq_error *error) {
    if (!c->packed.is_stack && !expert_ids) return LQ_OK;
    if (!c->packed.is_stack)
        return lq_fail(error, LQ_BAD_SHAPE, "expert_ids is given, but w in packed has no experts");
    const lq_arg *ids = &c->expert_ids;
    LQ_TRY(lq_check_tensor("expert_ids", expert_ids, TYPES_INDEX, 2, 2, &c->expert_ids, error));
    c->y_rows = ids->rows * ids->cols;
    if ((x->rank == 2 || (x->rank == 3 && x->shape[1] == ids->cols)) &&
        x->shape[0] == ids->shape[0])
        return LQ_OK;
    return lq_fail(
        error, LQ_BAD_SHAPE,
        "x has shape %s and expert_ids has shape %s; they must be [M, K] or [M, E, K], and [M, E]",
        lq_format_shape(x->rank, x->shape).text, lq_format_shape(2, ids->shape).text);
}

/* The checks that the workspace's size depends on. */
static lq_status check_shapes(const lq_context *context, const lq_tensor *x, lq_buffer packed,
                              const lq_tensor *expert_ids, const lq_linear_options *options,
                              lq_linear_call *c, lq_arg *input, lq_error *error) {
    lq_linear_options o = LQ_LINEAR_DEFAULTS;
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &c->runner, error));
    LQ_TRY(lq_open_packed(&c->runner, packed, &c->packed, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_FLOAT | TYPES_X_CODES, 1, LQ_MAX_RANK, input, error));
    if (input->cols != c->packed.w.cols)
        return lq_fail(
            error, LQ_BAD_SHAPE, "x has shape %s; its last axis must be %lld to match w in packed",
            lq_format_shape(input->rank, input->shape).text, (long long)c->packed.w.cols);

    /* Rows without columns still count: their outputs are the bias. */
    c->x = (lq_operand){lq_grid_of(input), .rows = 1, .cols = input->cols};
    for (int i = 0; i < input->rank - 1; i++)
        if (__builtin_mul_overflow(c->x.rows, input->shape[i], &c->x.rows)) c->x.rows = INT64_MAX;
    c->y_rows = c->x.rows;
    c->precise = o.precise;
    LQ_TRY(check_x_block(o.x_col_block_size, input, &c->x.block, error));
    return check_routing(expert_ids, input, c, error);
}

size_t lq_linear_workspace_size(const lq_context *context, const lq_tensor *x, lq_buffer packed,
                                const lq_tensor *expert_ids, const lq_linear_options *options,
                                lq_error *error) {
    lq_linear_call call = {0};
    lq_arg input;
    if (check_shapes(context, x, packed, expert_ids, options, &call, &input, error)) return 0;
    const size_t size = lq_linear_room(&call);
    if (size != SIZE_MAX) return size;
    lq_describe(error, "x has shape %s, for which the workspace's size overflows",
                lq_format_shape(input.rank, input.shape).text);
    return 0;
}

/* The scales are [..., blocks]. This also takes the two shapes that lq_flat_quant gives: [...] for
 * one block, and e8m0 [..., blocks / 2, 2]. */
static lq_status check_x_scale(const lq_tensor *x_scale, const lq_arg *x, lq_operand *operand,
                               lq_arg *scale, lq_error *error) {
    if (is_float(x->type) && !x_scale) return LQ_OK;
    if (is_float(x->type))
        return lq_fail(error, LQ_BAD_TYPE, "x_scale is given, but x is %s, which takes no scales",
                       lq_type_name(x->type));
    int64_t shape[LQ_MAX_RANK + 1], blocks = divide_up(x->cols, operand->block.width);
    int rank = x->rank;
    memcpy(shape, x->shape, (size_t)rank * sizeof *shape);
    if (x_scale && x_scale->rank == rank + 1 && x_scale->type == LQ_E8M0) {
        shape[rank - 1] = divide_up(blocks, 2);
        shape[rank++] = 2;
        blocks += blocks % 2;
    } else if (x_scale && x_scale->rank == rank - 1 && blocks == 1) {
        rank--;
    } else {
        shape[rank - 1] = blocks;
    }
    LQ_TRY(lq_check_shaped("x_scale", x_scale, TYPES_FLOAT | 1 << LQ_E8M0, rank, shape,
                           "x and x_col_block_size", scale, error));
    operand->scale = lq_grid_of(scale);
    if (rank == x->rank) return LQ_OK;
    operand->scale.stride = bytes_of(scale->type, blocks);
    if (scale->stride == scale->row_bytes) return LQ_OK;
    return lq_fail(error, LQ_BAD_SHAPE,
                   "row_stride of x_scale is %lld; in this shape it can have no gaps",
                   (long long)scale->stride);
}

static lq_status check_outputs(const lq_tensor *bias, const lq_tensor *y, const lq_arg *x,
                               lq_linear_call *c, lq_error *error) {
    const int64_t outputs = c->packed.w.rows, per_expert[] = {c->packed.experts, outputs};
    const int bias_rank = c->packed.is_stack && bias && bias->rank != 1 ? 2 : 1;
    if (bias)
        LQ_TRY(lq_check_shaped("bias", bias, TYPES_FLOAT, bias_rank, per_expert + 2 - bias_rank,
                               "w in packed", &c->bias, error));

    int64_t shape[LQ_MAX_RANK];
    const int rank = c->packed.is_stack ? 3 : x->rank;
    memcpy(shape, c->packed.is_stack ? c->expert_ids.shape : x->shape,
           (size_t)(rank - 1) * sizeof *shape);
    shape[rank - 1] = outputs;
    if (y) LQ_TRY(lq_check_type("dst_type (the type of y)", y->type, TYPES_FLOAT, error));
    return lq_check_shaped("y", y, TYPES_FLOAT, rank, shape,
                           c->packed.is_stack ? "expert_ids and w in packed" : "x and w in packed",
                           &c->y, error);
}

lq_status lq_linear(const lq_context *context, const lq_tensor *x, const lq_tensor *x_scale,
                    lq_buffer packed, const lq_tensor *bias, const lq_tensor *expert_ids,
                    const lq_tensor *y, lq_buffer workspace, const lq_linear_options *options,
                    lq_error *error) {
    lq_linear_call c = {0};
    lq_arg input, scale = {0}, room;
    LQ_TRY(check_shapes(context, x, packed, expert_ids, options, &c, &input, error));
    LQ_TRY(check_x_scale(x_scale, &input, &c.x, &scale, error));
    LQ_TRY(check_outputs(bias, y, &input, &c, error));
    LQ_TRY(lq_check_buffer("workspace", workspace, lq_linear_room(&c), &room, error));
    LQ_TRY(lq_check_memory(2,
                           (const lq_arg *[]){&c.y, &room, &input, &scale, &c.packed.buffer,
                                              &c.bias, &c.expert_ids, NULL},
                           error));
    LQ_TRY(lq_check_expert_ids(&c.expert_ids, &c.packed, error));
    lq_run_linear(&c, workspace.data);
    return LQ_OK;
}
