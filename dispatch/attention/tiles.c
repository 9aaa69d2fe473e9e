/* The loops around the kernels, for one panel of queries and one tile of cells. */
#include "dispatch/attention/worker.h"

void lq_take_bundle(lq_worker *worker, lq_bundle bundle) {
    const lq_bundle before = worker->bundle;
    const bool has_same_tokens =
        before.count && before.sequence == bundle.sequence && before.first == bundle.first;
    if (has_same_tokens && before.first_head == bundle.first_head) return;
    worker->bundle = bundle;
    if (!has_same_tokens && worker->plan->call->mask.data) lq_forget_mask(worker);
    lq_prepare_queries(worker->plan, &bundle, worker->slot + worker->plan->layout.queries);
}

/* Gives a bit for each of a block's entries that the list opens. The rest get a neighbour's cell. */
static uint32_t find_cells(const lq_worker *worker, int64_t first, int64_t *cells) {
    const lq_attention_call *call = worker->plan->call;
    const int64_t count = min_i64(call->cells - first, BLOCK_ROWS);
    if (count <= 0) return 0;
    if (count == BLOCK_ROWS && !call->list.data) {
        for (int i = 0; i < BLOCK_ROWS; i++) cells[i] = first + i;
        return UINT32_MAX;
    }
    uint32_t listed = 0;
    int64_t last = 0;
    for (int i = 0; i < BLOCK_ROWS; i++) {
        const int64_t cell = i < count ? cell_at(call, worker->bundle.sequence, first + i) : -1;
        listed |= (uint32_t)(cell >= 0) << i;
        cells[i] = last = cell >= 0 ? cell : last;
    }
    return listed;
}

void lq_take_tile(lq_worker *worker, int64_t tile, int64_t next_tile) {
    worker->tile = tile;
    worker->next_tile = next_tile;
    worker->has_keys = worker->has_values = 0;
    for (int64_t block = 0; block < TILE_BLOCKS; block++)
        worker->listed[block] = find_cells(worker, tile * TILE_CELLS + block * BLOCK_ROWS,
                                           worker->cells + block * BLOCK_ROWS);
}

/* ---- Prefetching ---- */

static bool are_consecutive(const int64_t *cells) {
    int64_t differences = 0;
    for (int i = 0; i < BLOCK_ROWS; i++) differences |= cells[i] - cells[0] - i;
    return !differences;
}

/* Aims at a block of the bundle's heads, in the order of its addresses. */
static void aim_at(lq_worker *worker, const lq_entries *rows, const int64_t *cells) {
    const lq_bundle *bundle = &worker->bundle;
    const int64_t row_bytes = stored_bytes(rows->type, rows->size);
    const uintptr_t start = (uintptr_t)entry_at(rows, bundle->sequence, 0, bundle->first_head);
    const bool is_consecutive = are_consecutive(cells);
    int64_t runs = BLOCK_ROWS, run_bytes = bundle->heads * row_bytes;
    if (is_consecutive && rows->stride == run_bytes) {
        runs = 1;
        run_bytes *= BLOCK_ROWS;
    }
    if (is_consecutive && rows->stride < rows->head_stride) {
        runs = bundle->heads;
        run_bytes = BLOCK_ROWS * row_bytes;
        for (int64_t i = 0; i < runs; i++)
            worker->runs[i] = start + (uintptr_t)(cells[0] * rows->stride + i * rows->head_stride);
    } else {
        for (int64_t i = 0; i < runs; i++)
            worker->runs[i] = start + (uintptr_t)(cells[i] * rows->stride);
    }
    worker->ahead = (lq_prefetcher){.at = worker->runs[0],
                                    .end = worker->runs[0] + (uintptr_t)run_bytes,
                                    .run_bytes = (uintptr_t)run_bytes,
                                    .run = worker->runs,
                                    .last_run = worker->runs + runs - 1,
                                    .share = BLOCK_ROWS * row_bytes};
}

/* After a block of keys comes the next, then the values, and then the next tile's keys. */
static void aim_after(lq_worker *worker, lq_role role, const lq_open_blocks *open, int place) {
    const lq_attention_call *call = worker->plan->call;
    const bool is_last = place + 1 == open->count;
    if (is_last && role == ROLE_VALUES) {
        int64_t cells[BLOCK_ROWS];
        if (find_cells(worker, worker->next_tile * TILE_CELLS, cells))
            aim_at(worker, &call->k.rows, cells);
        return;
    }
    const int block = open->at[is_last ? 0 : place + 1].index;
    aim_at(worker, is_last || role == ROLE_VALUES ? &call->v.rows : &call->k.rows,
           worker->cells + block * BLOCK_ROWS);
}

/* ---- Decoding ---- */

/* A block of k or v, which is decoded a head at a time. */
typedef struct {
    lq_role role;
    const lq_cache *cache;
    bool is_decoded;
    lq_integer_rows *rows;
    int64_t offsets[BLOCK_ROWS], scale_offsets[BLOCK_ROWS];
} cache_block;

/* A bundle of several panels keeps the tile's blocks for them all. One of a single panel uses the
 * same memory for each block, so that it stays in the level-1 cache. */
static void open_block(lq_worker *worker, lq_role role, const lq_open_blocks *open, int place,
                       cache_block *block) {
    const lq_attention_plan *plan = worker->plan;
    const bool is_keys = role == ROLE_KEYS, is_kept = panels_in(&worker->bundle) > 1;
    const int index = open->at[place].index;
    unsigned *decoded = is_keys ? &worker->has_keys : &worker->has_values;
    const lq_cache *cache = is_keys ? &plan->call->k : &plan->call->v;
    block->role = role;
    block->cache = cache;
    block->is_decoded = *decoded >> index & 1;
    block->rows =
        (lq_integer_rows *)(worker->slot + (is_keys ? plan->layout.keys : plan->layout.values) +
                            (is_kept ? index * integer_rows_bytes(cache->rows.size) : 0));
    worker->ahead.share = 0;
    if (block->is_decoded) return;
    *decoded |= 1U << index;

    const int64_t *cells = worker->cells + index * BLOCK_ROWS;
    const int64_t stride = cache->rows.stride, scale_stride = cache->scales.stride;
    for (int i = 0; i < BLOCK_ROWS; i++) block->offsets[i] = cells[i] * stride;
    if (cache->scales.data)
        for (int i = 0; i < BLOCK_ROWS; i++) block->scale_offsets[i] = cells[i] * scale_stride;
    aim_after(worker, role, open, place);
}

/* With few queries, decoding is most of the work, and so it does the prefetching. */
static const lq_integer_rows *decoded_head(lq_worker *worker, const cache_block *block,
                                           int64_t index) {
    if (block->is_decoded) return block->rows;
    const int64_t sequence = worker->bundle.sequence, head = worker->bundle.first_head + index;
    const lq_entries *stored = &block->cache->rows, *given = &block->cache->scales;
    const lq_stored_rows rows = {entry_at(stored, sequence, 0, head), block->offsets, stored->type,
                                 stored->size};
    const lq_stored_rows scales = {given->data ? entry_at(given, sequence, 0, head) : NULL,
                                   block->scale_offsets, LQ_F32, 1};
    worker->plan->decode(&rows, given->data ? &scales : NULL, block->role, block->rows,
                         worker->plan->many ? NULL : &worker->ahead);
    return block->rows;
}

/* ---- The two products ---- */

static void find_scores(lq_worker *worker, const lq_query_panel *panel, const lq_panel_span *span,
                        const lq_open_blocks *open) {
    const lq_attention_loops *loops = worker->plan->loops;
    const float soft_cap = worker->plan->call->soft_cap;
    for (int place = 0; place < open->count; place++) {
        const bool has_bias = open->at[place].has_bias;
        const bool is_masked = has_bias || open->at[place].has_closed_cells;
        cache_block keys;
        lq_block_mask mask;
        open_block(worker, ROLE_KEYS, open, place, &keys);
        if (is_masked) lq_describe_mask(worker, span, open->at[place].index, has_bias, &mask);
        for (int64_t head = 0; head < worker->bundle.heads; head++) {
            const lq_attention_step step = {head * span->count, span->count, place};
            loops->score(panel, step, decoded_head(worker, &keys, head), &worker->ahead);
            if (soft_cap > 0) loops->cap(panel, step, soft_cap);
            if (is_masked) loops->mask(panel, step, &mask);
        }
    }
}

static void add_values(lq_worker *worker, const lq_query_panel *panel, const lq_panel_span *span,
                       const lq_open_blocks *open) {
    const lq_attention_loops *loops = worker->plan->loops;
    loops->start_sums(panel, open->count);
    for (int place = 0; place < open->count; place++) {
        cache_block values;
        open_block(worker, ROLE_VALUES, open, place, &values);
        for (int64_t head = 0; head < worker->bundle.heads; head++) {
            const lq_attention_step step = {head * span->count, span->count, place};
            loops->add_values(panel, step, decoded_head(worker, &values, head), &worker->ahead);
        }
    }
    loops->finish_sums(panel);
}

bool lq_sum_tile(lq_worker *worker, int64_t index, lq_attention_sums sums) {
    const lq_attention_call *call = worker->plan->call;
    const lq_attention_layout *at = &worker->plan->layout;
    const lq_bundle *bundle = &worker->bundle;
    lq_panel_span span = {.index = index, .first = index * BLOCK_ROWS};
    span.count = min_i64(bundle->count - span.first, BLOCK_ROWS);
    span.first_token = (bundle->first + span.first) / call->group;
    span.last_token = (bundle->first + span.first + span.count - 1) / call->group;
    const lq_open_blocks open = lq_find_open_blocks(worker, &span);
    if (!open.count) return false;

    const lq_query_panel panel = {.k_size = call->k.rows.size,
                                  .v_size = call->v.rows.size,
                                  .count = bundle->heads * span.count,
                                  .queries = worker->slot + at->queries +
                                             index * integer_rows_bytes(call->k.rows.size),
                                  .scores = (float *)(worker->slot + at->scores),
                                  .residues = (float *)(worker->slot + at->residues),
                                  .sums = sums};
    find_scores(worker, &panel, &span, &open);
    add_values(worker, &panel, &span, &open);
    return true;
}
