/* Which of a tile's cells are open, by the list of cells, `causal` and the mask. */
#include "dispatch/attention/worker.h"

static uint8_t *classes_of(const lq_worker *worker, int64_t panel) {
    return worker->slot + worker->plan->layout.classes + panel * REMEMBERED_BLOCKS;
}

void lq_forget_mask(lq_worker *worker) {
    const int64_t blocks = divide_up(worker->plan->call->cells, BLOCK_ROWS);
    for (int64_t panel = 0; panel < panels_in(&worker->bundle); panel++)
        memset(classes_of(worker, panel), 0, (size_t)min_i64(blocks, REMEMBERED_BLOCKS));
}

/* Every cache head has the same mask, so it is read only for the first that a thread takes. */
static lq_mask_class class_of(lq_worker *worker, const lq_panel_span *span, int64_t entry) {
    const lq_attention_call *call = worker->plan->call;
    const int64_t block = entry / BLOCK_ROWS;
    uint8_t forgotten = 0;
    uint8_t *known =
        block < REMEMBERED_BLOCKS ? classes_of(worker, span->index) + block : &forgotten;
    if (!*known) {
        const lq_grid mask = {
            entry_at(&call->mask, worker->bundle.sequence, span->first_token, entry),
            call->mask.stride, call->mask.type};
        const int64_t tokens = mask.stride ? span->last_token - span->first_token + 1 : 1;
        *known = (uint8_t)worker->plan->kernel->classify(mask, tokens,
                                                         min_i64(call->cells - entry, BLOCK_ROWS));
    }
    return *known;
}

/* The block's cells that are open to a token, apart from the mask. */
static uint32_t open_to(const lq_worker *worker, int64_t token, int block) {
    const int64_t seen =
        cells_seen_by(worker->plan->call, token) - (worker->tile * TILE_CELLS + block * BLOCK_ROWS);
    if (seen >= BLOCK_ROWS) return worker->blocks[block].listed;
    return seen > 0 ? worker->blocks[block].listed & ((1U << seen) - 1) : 0;
}

lq_open_blocks lq_find_open_blocks(lq_worker *worker, const lq_panel_span *span) {
    lq_open_blocks open = {0};
    for (int block = 0; block < TILE_BLOCKS; block++) {
        if (!open_to(worker, span->last_token, block)) continue;
        const lq_mask_class class =
            worker->plan->call->mask.data
                ? class_of(worker, span, worker->tile * TILE_CELLS + block * BLOCK_ROWS)
                : MASK_ZEROS;
        if (class == MASK_CLOSED) continue;
        open.at[open.count].index = block;
        open.at[open.count].has_bias = class == MASK_MIXED;
        open.at[open.count++].has_closed_cells =
            open_to(worker, span->first_token, block) != UINT32_MAX;
    }
    return open;
}

void lq_describe_mask(const lq_worker *worker, const lq_panel_span *span, int block, bool has_bias,
                      lq_block_mask *mask) {
    const lq_attention_call *call = worker->plan->call;
    const int64_t entry = worker->tile * TILE_CELLS + block * BLOCK_ROWS;
    mask->bias_type = has_bias ? call->mask.type : LQ_NO_TYPE;
    mask->cells = min_i64(call->cells - entry, BLOCK_ROWS);
    lq_query_cursor at = query_at(call, &worker->bundle, span->first);
    for (int64_t i = 0; i < span->count; i++, next_query(call, &worker->bundle, &at)) {
        mask->open[i] = open_to(worker, at.token, block);
        mask->bias[i] =
            has_bias ? entry_at(&call->mask, worker->bundle.sequence, at.token, entry) : NULL;
    }
}
