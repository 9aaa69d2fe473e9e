/* Each token is prepared, multiplied by P2 and then by P1 a panel at a time, and stored while its z
 * is still in cache. */
#include "dispatch/flat/tokens.h"

#include "dispatch/tasks.h"
#include "dispatch/workspace.h"

/* A thread's slot of the workspace. */
typedef struct {
    uint8_t *x, *middle, *z;
} slot;

/* ---- Preparing ---- */

/* Some columns of a token, with y still to be filled in. */
static lq_tile token_tile(const lq_flat_job *job, int64_t token, int64_t col, int64_t cols) {
    return (lq_tile){.x = job->x.data + token * job->m * job->x.stride + bytes_of(job->x.type, col),
                     .rows = job->m,
                     .cols = cols,
                     .x_stride = job->x.stride,
                     .from = job->x.type};
}

/* Copies some columns of a token as f32, times the channel scale. */
static void widen(const lq_flat_job *job, int64_t token, int64_t col, int64_t cols, uint8_t *to,
                  int64_t stride) {
    lq_tile tile = token_tile(job, token, col, cols);
    tile.y = to;
    tile.y_stride = stride;
    tile.to = LQ_F32;
    const uint8_t *factors = job->channel_scale.data;
    job->plan.kernel->widen(&tile, factors ? factors + col * ENTRY_BYTES : NULL,
                            job->n * ENTRY_BYTES);
}

/* Copies a token as pairs of bf16, if their product will be exact. Returns whether it has. */
static bool pair(const lq_flat_job *job, int64_t token, uint8_t *to) {
    if (!job->plan.pairs) return false;
    lq_tile tile = token_tile(job, token, 0, job->n);
    tile.y = to;
    tile.y_stride = pairs_in(job->n) * ENTRY_BYTES;
    tile.to = LQ_BF16;
    return job->plan.pairs->pair_columns(&tile);
}

/* ---- The products ---- */

/* One panel of x * P2, from the token that the slot holds. */
static void multiply_by_p2(const lq_flat_job *job, const slot *at, bool in_pairs,
                           lq_flat_panel panel) {
    const lq_factor_layout layout = factor_layout(job->m, job->n);
    const int64_t depth = in_pairs ? pairs_in(job->n) : job->n;
    const uint8_t *p2 = job->factors.packed + (in_pairs ? layout.p2_pairs : layout.p2);
    const lq_panel_product product = {.rows = job->m,
                                      .cols = panel.cols,
                                      .depth = depth,
                                      .a = at->x,
                                      .panel = p2 + panel.col * depth * ENTRY_BYTES,
                                      .c = at->middle,
                                      .a_stride = depth * ENTRY_BYTES,
                                      .c_stride = panel.row_bytes};
    (in_pairs ? job->plan.pairs->multiply : job->plan.kernel->multiply)(&product);
}

/* One panel of z. Meanwhile it fetches that panel's share of the next token. */
static void multiply_by_p1(const lq_flat_job *job, int64_t token, const slot *at,
                           lq_flat_panel panel) {
    const bool fetches = token + 1 < job->tokens && job->x.stride == job->x.row_bytes;
    const int64_t next = (token + 1) * job->m * job->x.stride;
    job->plan.kernel->multiply(&(lq_panel_product){
        .rows = job->m,
        .cols = panel.cols,
        .depth = job->m,
        .a = job->factors.packed,
        .panel = at->middle,
        .c = at->z + panel.col * ENTRY_BYTES,
        .a_stride = padded_row(job->m),
        .c_stride = job->n * ENTRY_BYTES,
        .upcoming =
            (uintptr_t)job->x.data + (uintptr_t)(next + job->m * bytes_of(job->x.type, panel.col)),
        .upcoming_per_row = fetches ? bytes_of(job->x.type, panel.cols) : 0});
}

/* Leaves z without gaps between its rows. The last panel's padding spills from each row of z into
 * the start of the next, so the panels go from right to left, and later stores repair that. */
static void transform(const lq_flat_job *job, int64_t token, const slot *at) {
    const bool has_p2 = job->factors.n, in_pairs = pair(job, token, at->x);
    if (has_p2 && !in_pairs) widen(job, token, 0, job->n, at->x, job->n * ENTRY_BYTES);
    for (int i = job->plan.panel_count - 1; i >= 0; i--) {
        const lq_flat_panel panel = job->plan.panels[i];
        if (has_p2)
            multiply_by_p2(job, at, in_pairs, panel);
        else
            widen(job, token, panel.col, panel.cols, at->middle, panel.row_bytes);
        multiply_by_p1(job, token, at, panel);
    }
}

/* ---- The epilogue ---- */

static void store_mxfp4(const lq_flat_job *job, int64_t token, const uint8_t *z) {
    const int64_t count = job->m * job->n, pairs = job->scale.shape[1], stride = job->scale.stride;
    uint8_t scales[LQ_FLAT_MAX_SIDE * LQ_FLAT_MAX_SIDE / MX_BLOCK];
    scales[2 * pairs - 1] = 0;
    const lq_tile tile = {.x = z,
                          .y = job->y.data + token * job->y.stride,
                          .rows = 1,
                          .cols = count,
                          .x_stride = bytes_of(LQ_F32, count),
                          .y_stride = bytes_of(LQ_E2M1, count),
                          .from = LQ_F32,
                          .to = LQ_E2M1};
    job->runner.kernels->mx_quant(&tile, job->options.dst_type_max,
                                  (lq_grid){scales, 2 * pairs, LQ_E8M0});
    /* Each pair is a row of the tensor, so there may be gaps between them. */
    uint8_t *to = job->scale.data + token * pairs * stride;
    for (int64_t i = 0; i < pairs; i++) memcpy(to + i * stride, scales + 2 * i, 2);
}

static void store_int4(const lq_flat_job *job, int64_t token, const lq_tile *z) {
    const lq_grid grid = {job->scale.data + bytes_of(LQ_F32, token), sizeof(float), LQ_F32};
    const float largest = format_of(LQ_INT4).largest / job->options.clip_ratio;
    const float scale =
        z->rows == 1 ? job->plan.kernel->quantise_int4(z->x, z->cols, largest, z->y) : 0;
    if (scale > 0)
        memcpy(grid.data, &scale, sizeof scale);
    else
        job->runner.kernels->block_quant(z, (lq_block){z->rows, z->cols},
                                         &(lq_scale_rule){.largest = largest}, grid);
}

static void store(const lq_flat_job *job, int64_t token, const uint8_t *z) {
    if (job->y.type == LQ_E2M1) {
        store_mxfp4(job, token, z);
        return;
    }
    const lq_tile tile = flattened(&(lq_tile){.x = z,
                                              .y = job->y.data + token * job->m * job->y.stride,
                                              .rows = job->m,
                                              .cols = job->n,
                                              .x_stride = bytes_of(LQ_F32, job->n),
                                              .y_stride = job->y.stride,
                                              .from = LQ_F32,
                                              .to = job->y.type});
    if (tile.to == LQ_INT4)
        store_int4(job, token, &tile);
    else
        job->runner.kernels->convert(
            &tile, &(lq_conversion){.formula = FORMULA_ENCODE, .block = {tile.rows, tile.cols}});
}

/* ---- Threads ---- */

/* Each task takes turns of a few tokens from this queue. */
typedef struct {
    const lq_flat_job *job;
    uint8_t *slots;
    int64_t turn; /* in tokens */
    atomic_size_t next_token;
} token_queue;

static void work_through(void *opaque, int64_t index) {
    token_queue *queue = opaque;
    const lq_flat_job *job = queue->job;
    const int64_t matrix = slot_matrix_bytes(job->m, job->n);
    uint8_t *start = queue->slots + index * SLOT_MATRICES * matrix;
    const slot at = {start, start + matrix, start + 2 * matrix};
    for (int64_t first; (first = take_items(&queue->next_token, queue->turn)) < job->tokens;) {
        for (int64_t token = first; token < min_i64(first + queue->turn, job->tokens); token++) {
            transform(job, token, &at);
            store(job, token, at.z);
        }
    }
}

void lq_run_tokens(const lq_flat_job *job, uint8_t *slots) {
    /* Waking a thread costs about LEAST_WORK multiply-adds. A turn has several tokens, so that
     * threads seldom share a cache line. */
    enum { LEAST_WORK = 1 << 19, LONGEST_TURN = 16, TURNS_PER_THREAD = 16 };
    const int64_t work = job->m * job->n * (job->m + job->n);
    const int64_t tasks =
        min_i64(tasks_for(&job->runner, job->tokens, work, LEAST_WORK), job->tokens);
    const int64_t turn = min_i64(job->tokens / tasks / TURNS_PER_THREAD, LONGEST_TURN);
    token_queue queue = {job, slots, tasks == 1 ? job->tokens : max_i64(turn, 1), 0};
    lq_run_tasks(&job->runner, tasks, work_through, &queue);
}
