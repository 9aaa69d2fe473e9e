/* The loops around the kernels, for one panel of queries and one tile of cells. */
#include "dispatch/attention/worker.h"

/* Multiples past the end of the stride's axis are never used, and may wrap. */
static void fill_steps(int64_t *steps, int64_t stride) {
    for (uint64_t i = 0; i < BLOCK_ROWS; i++) steps[i] = (int64_t)(i * (uint64_t)stride);
}

void lq_start_worker(lq_worker *worker, const lq_attention_plan *plan, uint8_t *slot) {
    worker->plan = plan;
    worker->slot = slot;
    worker->bundle = (lq_bundle){0};
    worker->ahead = (lq_prefetcher){0};
    for (lq_role role = ROLE_KEYS; role <= ROLE_VALUES; role++) {
        const lq_cache *cache = role == ROLE_KEYS ? &plan->call->k : &plan->call->v;
        fill_steps(worker->steps[role].rows, cache->rows.stride);
        fill_steps(worker->steps[role].heads, cache->rows.head_stride);
        fill_steps(worker->steps[role].scales, cache->scales.stride);
        fill_steps(worker->steps[role].copies, bytes_of(LQ_F16, cache->rows.size));
    }
}

void lq_take_bundle(lq_worker *worker, lq_bundle bundle) {
    const lq_bundle before = worker->bundle;
    const bool has_same_tokens =
        before.count && before.sequence == bundle.sequence && before.first == bundle.first;
    if (has_same_tokens && before.first_head == bundle.first_head) return;
    worker->bundle = bundle;
    if (!has_same_tokens && worker->plan->call->mask.data) lq_forget_mask(worker);
    worker->has_queries = 0;
}

void lq_take_tile(lq_worker *worker, int64_t tile, int64_t next_tile) {
    worker->tile = tile;
    worker->next_tile = next_tile;
    worker->decoded[ROLE_KEYS] = worker->decoded[ROLE_VALUES] = 0;
    for (int64_t i = 0; i < TILE_BLOCKS; i++)
        lq_find_cells(worker, tile * TILE_CELLS + i * BLOCK_ROWS, &worker->blocks[i]);
}

/* Returns one head's rows, as the decoder's second pass should read them. */
static inline lq_stored_rows measure_head(lq_worker *worker, const lq_cache_block *block,
                                          int64_t head) {
    lq_stored_rows rows = block->stored;
    rows.data += head * block->cache->rows.head_stride;
    if (rows.scales) rows.scales += head * block->cache->scales.head_stride;
    block->decoder->measure(&rows, block->role, block->rows, &worker->ahead);
    if (rows.copy) {
        rows.data = rows.copy;
        rows.offsets = block->copy_offsets;
    }
    return rows;
}

/* Scores one head's keys, or adds its values. */
static inline void multiply(lq_worker *worker, const lq_query_panel *panel,
                            const lq_attention_step *step, const lq_cache_block *block,
                            int64_t head) {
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
        lq_cache_block keys;
        lq_block_mask mask;
        lq_open_block(worker, ROLE_KEYS, open, place, &keys);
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
        lq_cache_block values;
        lq_open_block(worker, ROLE_VALUES, open, place, &values);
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
