/* lq_feedback_quant: its checks, and its tasks, each of which takes a few rows at a time. */
#include <float.h>

#include "codecs/gguf.h"
#include "dispatch/elementwise/amax.h"
#include "dispatch/tasks.h"
#include "dispatch/weight.h"
#include "dispatch/workspace.h"

enum {
    MOST_COLS = 1 << 20,
    CODE_TYPES = 1 << LQ_INT4 | 1 << LQ_E2M1 | 1 << LQ_Q4_K | 1 << LQ_Q6_K
};

static int64_t slot_bytes(int64_t cols) {
    return bytes_of(LQ_F32, feedback_room_columns(cols) * FEEDBACK_MOST_ROWS);
}

static size_t room_for(const lq_runner *runner, int64_t cols) {
    int64_t bytes = CACHE_LINE;
    reserve(&bytes, runner->threads, slot_bytes(cols));
    return bytes > PTRDIFF_MAX - 1 ? SIZE_MAX : (size_t)bytes;
}

size_t lq_feedback_workspace_size(const lq_context *context, int64_t cols) {
    lq_runner runner;
    if (lq_resolve_context(context, &runner, NULL) || cols < 0 || cols > MOST_COLS) return 0;
    return room_for(&runner, cols);
}

/* ---- Checks ---- */

static lq_status check_row_scales(const lq_weight_arg *w, lq_feedback *f, lq_error *error) {
    if (w->codes.type != LQ_INT4 || w->scale.type != LQ_F32 || w->codes.cols % FEEDBACK_LEAST_WIDTH)
        return lq_fail(error, LQ_BAD_VALUE,
                       "w_col_block_size is 0, which is for int4 with f32 scales, and rows whose "
                       "length is a multiple of 16");
    f->width = FEEDBACK_LEAST_WIDTH;
    f->keeps_scales = true;
    return LQ_OK;
}

/* Sets the width of a block, and whether the scales are kept. */
static lq_status check_scheme(const lq_weight_arg *w, const lq_weight *given, lq_feedback *f,
                              lq_error *error) {
    const lq_type codes = w->codes.type, scale = w->scale.type;
    if (w->shift.type) return lq_fail(error, LQ_BAD_TYPE, "w_shift is given, but none is taken");
    if (!is_gguf(codes))
        LQ_TRY(lq_check_type("the type of w_scale", scale,
                             codes == LQ_INT4 ? TYPES_FLOAT : 1 << LQ_E4M3 | 1 << LQ_E8M0, error));
    if (w->tensor_scale.type && (scale != LQ_E4M3 || w->tensor_scale.cols != 1))
        return lq_fail(error, LQ_BAD_SHAPE, "w_tensor_scale must be one value, for scales in e4m3");
    if (is_gguf(codes)) {
        f->width = gguf_formats[codes].run;
        return LQ_OK;
    }

    LQ_TRY(lq_check_integer("w_row_block_size", given->row_block_size, 1, 1, error));
    if (!given->col_block_size) return check_row_scales(w, f, error);
    if (w->block.width % FEEDBACK_LEAST_WIDTH || w->block.width > FEEDBACK_MOST_WIDTH ||
        w->codes.cols % w->block.width)
        return lq_fail(error, LQ_BAD_VALUE,
                       "w_col_block_size is %lld; it must be a multiple of 16, up to 256, that "
                       "divides w's %lld columns",
                       (long long)w->block.width, (long long)w->codes.cols);
    f->width = (int)w->block.width;
    return LQ_OK;
}

/* `seen` is room for a byte for each column. */
static lq_status check_order(const lq_arg *order, int64_t width, uint8_t *seen, lq_error *error) {
    memset(seen, 0, (size_t)order->cols);
    for (int64_t place = 0; place < order->cols; place++) {
        const int64_t col = lq_index_at(order, 0, place),
                      first = lq_index_at(order, 0, place - place % width);
        if (col < 0 || col >= order->cols || seen[col]++ || col / width != first / width)
            return lq_fail(
                error, LQ_BAD_VALUE,
                "order[%lld] is %lld; order must name each column once, a block of %lld at a time",
                (long long)place, (long long)col, (long long)width);
    }
    return LQ_OK;
}

static lq_status check_finite(const lq_runner *runner, const lq_arg *values, lq_error *error) {
    const lq_tile tile = lq_tile_of(values, values, ROUND_NEAREST);
    if (!values->rows || is_finite(lq_find_amax(runner, &tile))) return LQ_OK;
    return lq_fail(error, LQ_BAD_VALUE, "%s holds a NaN or an infinity", values->name);
}

static lq_status read_tensor_scale(const lq_arg *given, float *value, lq_error *error) {
    *value = 1;
    if (given->data) memcpy(value, given->data, sizeof *value);
    if (bits_of(*value) >= bits_of(FLT_MIN) && bits_of(*value) <= power_of_two(100)) return LQ_OK;
    return lq_fail(error, LQ_BAD_VALUE, "w_tensor_scale is %s; it must be from 2^-126 to 2^100",
                   lq_format_float(*value).text);
}

/* ---- Tasks ---- */

typedef struct {
    const lq_feedback_kernel *kernel;
    lq_feedback feedback;
    uint8_t *slots;
    atomic_size_t next_row;
} feedback_job;

static void sweep_rows(void *opaque, int64_t task) {
    feedback_job *job = opaque;
    const lq_tile *tile = &job->feedback.tile;
    for (int64_t row; (row = take_items(&job->next_row, job->kernel->rows)) < tile->rows;)
        job->kernel->sweep(&job->feedback, row, job->slots + task * slot_bytes(tile->cols));
}

lq_status lq_feedback_quant(const lq_context *context, const lq_tensor *x, const lq_tensor *factor,
                            const lq_tensor *order, const lq_weight *w, lq_buffer workspace,
                            lq_error *error) {
    lq_runner runner;
    lq_weight given;
    lq_weight_arg out;
    lq_arg values, factors, places = {0}, room;
    feedback_job job = {0};
    lq_feedback *f = &job.feedback;
    LQ_TRY(lq_resolve_context(context, &runner, error));
    LQ_TRY(lq_read_weight(w, CODE_TYPES, &given, &out, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_FLOAT, 2, 2, &values, error));
    LQ_TRY(
        lq_check_shaped("x", x, TYPES_FLOAT, out.codes.rank, out.codes.shape, "w", &values, error));
    LQ_TRY(lq_check_integer("the last axis of x", values.cols, 0, MOST_COLS, error));
    LQ_TRY(check_scheme(&out, &given, f, error));
    const int64_t square[] = {values.cols, values.cols};
    LQ_TRY(lq_check_shaped("factor", factor, 1 << LQ_F32, 2, square, "x", &factors, error));
    if (order)
        LQ_TRY(lq_check_shaped("order", order, 1 << LQ_INT32, 1, square, "x", &places, error));
    LQ_TRY(lq_check_buffer("workspace", workspace, room_for(&runner, values.cols), &room, error));
    LQ_TRY(lq_check_memory(3,
                           (const lq_arg *[]){&out.codes, &out.scale, &room, &values, &factors,
                                              &places, &out.tensor_scale, NULL},
                           error));
    LQ_TRY(read_tensor_scale(&out.tensor_scale, &f->tensor_scale, error));
    LQ_TRY(check_order(&places, f->keeps_scales ? values.cols : f->width, room.data, error));
    LQ_TRY(check_finite(&runner, &values, error));
    LQ_TRY(check_finite(&runner, &factors, error));
    if (f->keeps_scales) LQ_TRY(check_finite(&runner, &out.scale, error));
    if (!values.rows) return LQ_OK;

    f->tile = lq_tile_of(&values, &out.codes, ROUND_NEAREST);
    f->scale = lq_grid_of(&out.scale);
    f->factor = lq_grid_of(&factors);
    f->order = places.data;
    job.kernel = best_tier(lq_feedback_tiers, runner.features);
    job.slots = aligned_start(workspace.data);
    lq_report_kernel(&runner, job.kernel->name);
    lq_run_tasks(&runner, min_i64(runner.threads, divide_up(values.rows, job.kernel->rows)),
                 sweep_rows, &job);
    return LQ_OK;
}
