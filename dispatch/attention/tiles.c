/* The loops around the kernels, for one panel of queries and one tile of cells. */
#include "dispatch/attention/worker.h"

void lq_take_bundle(lq_worker *worker, lq_bundle bundle) {
    const lq_bundle before = worker->bundle;
    const bool has_same_tokens =
        before.count && before.sequence == bundle.sequence && before.first == bundle.first;
    if (has_same_tokens && before.first_head == bundle.first_head) return;
    worker->bundle = bundle;
    if (!has_same_tokens && worker->plan->call->mask.data) lq_forget_mask(worker);
    worker->has_queries = 0;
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

/* Spreads a block's prefetching over the decoding and the product, by the time that each takes. */
static void set_pace(lq_worker *worker, int64_t size, int64_t row_bytes) {
    enum { PASS_COST = 2 }; /* of each of the decoder's two passes, in queries */
    const int32_t queries = (int32_t)min_i64(worker->bundle.count, BLOCK_ROWS);
    const int32_t block_bytes = BLOCK_ROWS * (int32_t)row_bytes;
    const int32_t pace =
        (block_bytes << PACE_BITS) / ((2 * PASS_COST + queries) * (int32_t)size) + 1;
    worker->ahead.decoding_pace = PASS_COST * pace;
    worker->ahead.product_pace = pace;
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
    worker->ahead =
        (lq_prefetcher){.run_bytes = (uintptr_t)run_bytes, .last_run = worker->runs + runs - 1};
    start_run(&worker->ahead, worker->runs);
    set_pace(worker, rows->size, row_bytes);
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
    const lq_row_decoder *decoder;
    bool is_decoded;
    lq_integer_rows *rows;
    uint8_t *copy; /* or NULL */
    int64_t offsets[BLOCK_ROWS], scale_offsets[BLOCK_ROWS], copy_offsets[BLOCK_ROWS];
} cache_block;

/* Rows that lie a multiple of this apart fall in so few sets of the level-1 cache that they would be
 * gone before the decoder's second pass. */
static bool needs_copy(const lq_entries *rows) {
    return rows->stride % 2048 == 0 && format_of(rows->type).bits == 16 && rows->size % 64 == 0;
}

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
    block->decoder = &plan->decoders[cache->rows.type];
    block->is_decoded = *decoded >> index & 1;
    block->rows =
        (lq_integer_rows *)(worker->slot + (is_keys ? plan->layout.keys : plan->layout.values) +
                            (is_kept ? index * integer_rows_bytes(cache->rows.size) : 0));
    worker->ahead = (lq_prefetcher){0};
    if (block->is_decoded) return;
    *decoded |= 1U << index;

    const int64_t *cells = worker->cells + index * BLOCK_ROWS;
    const int64_t stride = cache->rows.stride, scale_stride = cache->scales.stride;
    for (int i = 0; i < BLOCK_ROWS; i++) block->offsets[i] = cells[i] * stride;
    if (cache->scales.data)
        for (int i = 0; i < BLOCK_ROWS; i++) block->scale_offsets[i] = cells[i] * scale_stride;
    block->copy = needs_copy(&cache->rows) ? worker->slot + plan->layout.copy : NULL;
    if (block->copy)
        for (int i = 0; i < BLOCK_ROWS; i++) block->copy_offsets[i] = i * cache->rows.size * 2;
    aim_after(worker, role, open, place);
}

/* ---- The two products ---- */

/* Returns the rows as the decoder's second pass should read them. */
static inline lq_stored_rows measure_head(lq_worker *worker, const cache_block *block,
                                          int64_t index) {
    const int64_t sequence = worker->bundle.sequence, head = worker->bundle.first_head + index;
    const lq_entries *rows = &block->cache->rows, *scales = &block->cache->scales;
    const lq_stored_rows stored = {.data = entry_at(rows, sequence, 0, head),
                                   .offsets = block->offsets,
                                   .size = rows->size,
                                   .scales =
                                       scales->data ? entry_at(scales, sequence, 0, head) : NULL,
                                   .scale_offsets = block->scale_offsets,
                                   .copy = block->copy};
    block->decoder->measure(&stored, block->role, block->rows, &worker->ahead);
    if (!block->copy) return stored;
    return (lq_stored_rows){
        .data = block->copy, .offsets = block->copy_offsets, .size = rows->size};
}

/* Scores one head's keys, or adds its values. */
static inline void multiply(lq_worker *worker, const lq_query_panel *panel,
                            const lq_attention_step *step, const cache_block *block, int64_t head) {
    const lq_attention_plan *plan = worker->plan;
    const bool is_keys = block->role == ROLE_KEYS;
    if (!block->is_decoded) {
        const lq_stored_rows stored = measure_head(worker, block, head);
        lq_direct_product *direct = is_keys ? plan->direct_keys : plan->direct_values;
        if (direct) {
            direct(panel, step, &stored, block->role, block->rows, &worker->ahead);
            return;
        }
        block->decoder->convert(&stored, block->role, block->rows, &worker->ahead);
    }
    (is_keys ? plan->loops->score : plan->loops->add_values)(panel, step, block->rows,
                                                             &worker->ahead);
}

static void find_scores(lq_worker *worker, const lq_query_panel *panel, const lq_panel_span *span,
                        const lq_open_blocks *open, const uint8_t *queries) {
    const lq_attention_loops *loops = worker->plan->loops;
    const float soft_cap = worker->plan->call->soft_cap;
    const int64_t queries_bytes = integer_rows_bytes(panel->k_size);
    for (int place = 0; place < open->count; place++) {
        const bool has_bias = open->at[place].has_bias;
        const bool is_masked = has_bias || open->at[place].has_closed_cells;
        cache_block keys;
        lq_block_mask mask;
        open_block(worker, ROLE_KEYS, open, place, &keys);
        if (is_masked) lq_describe_mask(worker, span, open->at[place].index, has_bias, &mask);
        lq_attention_step step = {
            .count = span->count, .queries = (const void *)queries, .place = place};
        for (int64_t head = 0; head < worker->bundle.heads; head++) {
            if (step.first_row + step.count > BLOCK_ROWS) {
                step.queries = (const void *)((const uint8_t *)step.queries + queries_bytes);
                step.first_row = 0;
            }
            multiply(worker, panel, &step, &keys, head);
            if (soft_cap > 0) loops->cap(panel, &step, soft_cap);
            if (is_masked) loops->mask(panel, &step, &mask);
            step.first += step.count;
            step.first_row += step.count;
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
        lq_attention_step step = {.count = span->count, .place = place};
        for (int64_t head = 0; head < worker->bundle.heads; head++, step.first += step.count)
            multiply(worker, panel, &step, &values, head);
    }
    loops->finish_sums(panel);
}

/* A panel's queries are prepared just before they are first used, while the next's are fetched. */
static const uint8_t *prepared_queries(lq_worker *worker, int64_t panel) {
    const lq_attention_plan *plan = worker->plan;
    const lq_bundle *bundle = &worker->bundle;
    uint8_t *queries =
        worker->slot + plan->layout.queries + panel * integer_rows_bytes(plan->call->q.size);
    if (worker->has_queries >> panel & 1) return queries;
    worker->has_queries |= 1U << panel;
    lq_prepare_queries(plan, bundle, panel * BLOCK_ROWS, panel_queries(bundle, panel), queries);
    if (panel + 1 < panels_in(bundle))
        lq_prefetch_queries(plan, bundle, (panel + 1) * BLOCK_ROWS,
                            panel_queries(bundle, panel + 1), &plan->call->q);
    return queries;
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

                                  .scores = (float *)(worker->slot + at->scores),
                                  .residues = (float *)(worker->slot + at->residues),
                                  .sums = sums};
    find_scores(worker, &panel, &span, &open, prepared_queries(worker, index));
    add_values(worker, &panel, &span, &open);
    return true;
}
