/* y = a * transpose(w): the checks, and the cut into pieces. */
#include "dispatch/ops/matmul.h"

#include "dispatch/blocks.h"

typedef struct {
    lq_runner runner;
    lq_groups groups;
    lq_piece whole;    /* all of a, and the first expert */
    int64_t part_rows; /* of w, in each piece */
    uint8_t *slots;
    atomic_size_t queue;
} matmul_job;

static bool changes_only_at(int64_t step, const lq_operand *operand, int64_t depth) {
    return is_float(operand->codec) || operand->block.width >= depth ||
           operand->block.width % step == 0;
}

/* Gives the piece these kernels, unless its scales change too often to gain by them. */
static void offer_dots(lq_piece *piece, const lq_dot_kernels *dots) {
    for (int64_t run = dots->longest_run; run >= FLOAT_RUN && !piece->dots; run /= 2) {
        if (changes_only_at(run, &piece->a, piece->depth) &&
            changes_only_at(run, &piece->w, piece->depth)) {
            piece->dots = dots;
            piece->run = run;
        }
    }
}

static void offer_integer_dots(lq_piece *piece) {
    const bool both_int4 = piece->a.codec == LQ_INT4 && piece->w.codec == LQ_INT4;
    if (is_integer(piece->a.codec) && is_integer(piece->w.codec))
        offer_dots(piece, lq_dot_kernels_for(piece->runner, both_int4));
}

static void offer_bf16_dots(lq_piece *piece) {
    const lq_dot_kernels *dots = lq_bf16_dot_kernels_for(piece->runner);
    const lq_part rows = {.row = piece->a_row, .rows = piece->a_rows, .cols = piece->depth};
    if (dots && (!is_float(piece->a.codec) || lq_is_safe_bf16(&piece->a, rows)))
        offer_dots(piece, dots);
}

static bool suits_strips(const lq_piece *piece) {
    return piece->a_rows <= panel_shape_of(piece).too_few_cols &&
           changes_only_at(FLOAT_RUN, &piece->w, piece->depth);
}

static void run_piece(const matmul_job *job, int64_t expert, lq_part part, uint8_t *slot) {
    lq_piece piece = job->whole;
    int64_t n = piece.w_rows;
    piece.w.data += expert * n * piece.w.stride;
    piece.w.scale = lq_grid_at(piece.w.scale, expert * divide_up(n, piece.w.block.height), 0);
    piece.a_row = part.row;
    piece.a_rows = part.rows;
    piece.w_row = part.col;
    piece.w_rows = part.cols;
    piece.y += part.row * piece.y_stride + part.col * WORD;
    if (!suits_strips(&piece)) {
        offer_bf16_dots(&piece);
        lq_multiply_panels(&piece, slot);
        return;
    }
    if (piece.dots && piece.run < piece.dots->order_of(piece.w.codec).step) piece.dots = NULL;
    lq_multiply_strips(&piece, slot);
}

/* Pieces are numbered group by group, so each task walks the groups once. */
static void run_pieces(void *opaque, int64_t index) {
    matmul_job *job = opaque;
    int64_t n = job->whole.w_rows, across = divide_up(n, job->part_rows);
    int64_t item = take_item(&job->queue), first_item = 0;
    for (int64_t group = 0, start = 0; group < job->groups.count; group++) {
        int64_t end = lq_group_end(&job->groups, group, start);
        int64_t items = divide_up(end - start, MOST_PIECE_ROWS) * across;
        for (; item < first_item + items; item = take_item(&job->queue)) {
            int64_t row = start + (item - first_item) / across * MOST_PIECE_ROWS;
            int64_t col = (item - first_item) % across * job->part_rows;
            lq_part part = {row, min_i64(MOST_PIECE_ROWS, end - row), col,
                            min_i64(job->part_rows, n - col), item};
            run_piece(job, group, part, job->slots + index * MATMUL_SLOT_BYTES);
        }
        first_item += items;
        start = end;
    }
}

/* Rows of a are cut the same way whatever the threads, as their number picks the method. Rows of w
 * are cut to share out the work; each piece prepares a afresh, so they are kept long. */
static void run(matmul_job *job) {
    enum { PIECES_PER_TASK = 4, GOOD_ROWS = 256 };
    int64_t n = job->whole.w_rows, down = 0;
    for (int64_t group = 0, start = 0, end; group < job->groups.count; group++, start = end) {
        end = lq_group_end(&job->groups, group, start);
        down += divide_up(end - start, MOST_PIECE_ROWS);
    }
    if (!down || !n) return;
    /* Reading a weight costs as much as multiplying it by a few rows. */
    int64_t tasks =
        lq_useful_tasks(&job->runner, job->whole.a_rows + 2 * down, n, job->whole.depth);
    int64_t least = divide_up(tasks, down);
    int64_t across = tasks == 1 ? 1
                                : min_i64(divide_up(PIECES_PER_TASK * tasks, down),
                                          max_i64(n / GOOD_ROWS / least, 1) * least);
    job->part_rows = round_up(divide_up(n, across), W_ROW_GRAIN);
    lq_run_tasks(&job->runner, min_i64(tasks, down * divide_up(n, job->part_rows)), run_pieces,
                 job);
}

size_t lq_matmul_workspace_size(const lq_context *context) {
    lq_runner runner;
    if (lq_resolve_context(context, &runner, NULL)) return 0;
    return lq_workspace_size(&runner, 0, MATMUL_SLOT_BYTES);
}

/* An operand, as checked. */
typedef struct {
    lq_arg codes, scale;
    lq_block block;
} checked_operand;

static lq_status check_scale(const char *name, const lq_tensor *scale, const char *source,
                             checked_operand *x, lq_error *error) {
    int64_t shape[3];
    LQ_TRY(lq_scale_shape(&x->codes, x->block, NULL, shape, error));
    return lq_check_shaped(name, scale, TYPES_SCALE, x->codes.rank, shape, source, &x->scale,
                           error);
}

static lq_status check_a(const lq_tensor *codes, const lq_tensor *scale,
                         const lq_matmul_options *options, checked_operand *a, lq_error *error) {
    LQ_TRY(lq_check_tensor("a", codes, TYPES_FLOAT | TYPES_QUANTISED, 2, 2, &a->codes, error));
    a->block.height = 1;
    LQ_TRY(lq_check_block_width("a_col_block_size", options->a_col_block_size, &a->codes,
                                &a->block.width, error));
    if (!is_float(a->codes.type))
        return check_scale("a_scale", scale, "a and a_col_block_size", a, error);
    if (!scale) return LQ_OK;
    return lq_fail(error, LQ_BAD_TYPE, "a_scale is given, but a is %s, which takes no scales",
                   lq_type_name(a->codes.type));
}

static lq_status check_w(const lq_tensor *codes, const lq_tensor *scale,
                         const lq_matmul_options *options, const lq_arg *a, const lq_groups *groups,
                         checked_operand *w, lq_error *error) {
    LQ_TRY(lq_check_tensor("w", codes, TYPES_QUANTISED, 2, 3, &w->codes, error));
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
    LQ_TRY(lq_check_block_size("w_row_block_size", options->w_row_block_size, shape[rank - 2],
                               &w->block.height, error));
    LQ_TRY(lq_check_block_width("w_col_block_size", options->w_col_block_size, &w->codes,
                                &w->block.width, error));
    return check_scale("w_scale", scale, "w and its block sizes", w, error);
}

static lq_operand operand_of(const checked_operand *x) {
    return (lq_operand){x->codes.data, x->codes.stride, x->codes.type, lq_grid_of(&x->scale),
                        x->block};
}

lq_status lq_matmul(const lq_context *context, const lq_tensor *a, const lq_tensor *a_scale,
                    const lq_tensor *w, const lq_tensor *w_scale, const lq_tensor *group_list,
                    const lq_tensor *y, lq_buffer workspace, const lq_matmul_options *options,
                    lq_error *error) {
    lq_matmul_options o = LQ_MATMUL_DEFAULTS;
    matmul_job job = {0};
    checked_operand left = {0}, right = {0};
    lq_arg out, scratch;
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &job.runner, error));
    LQ_TRY(check_a(a, a_scale, &o, &left, error));
    LQ_TRY(lq_check_groups(group_list, LQ_GROUP_ENDS, a->shape[0], "a", &job.groups, error));
    LQ_TRY(check_w(w, w_scale, &o, &left.codes, &job.groups, &right, error));
    int64_t shape[] = {a->shape[0], w->shape[w->rank - 2]};
    LQ_TRY(lq_check_shaped("y", y, 1 << LQ_F32, 2, shape, "a and w", &out, error));
    LQ_TRY(lq_check_buffer("workspace", workspace,
                           lq_workspace_size(&job.runner, 0, MATMUL_SLOT_BYTES), &scratch, error));
    LQ_TRY(lq_check_memory(2,
                           (const lq_arg *[]){&out, &scratch, &left.codes, &left.scale,
                                              &right.codes, &right.scale, &job.groups.list, NULL},
                           error));

    if (!out.rows || !left.codes.cols) { /* an empty sum is 0 */
        for (int64_t i = 0; i < out.rows; i++)
            memset(out.data + i * out.stride, 0, (size_t)out.row_bytes);
        return LQ_OK;
    }
    job.whole = (lq_piece){.runner = &job.runner,
                           .kernels = lq_gemm_kernels_for(&job.runner),
                           .a = operand_of(&left),
                           .w = operand_of(&right),
                           .a_rows = shape[0],
                           .w_rows = shape[1],
                           .depth = left.codes.cols,
                           .y = out.data,
                           .y_stride = out.stride};
    offer_integer_dots(&job.whole);
    job.slots = first_line(workspace.data);
    run(&job);
    return LQ_OK;
}
