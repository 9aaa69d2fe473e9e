/* Where a block of the cache lies, and which block to prefetch meanwhile. */
#include "dispatch/attention/worker.h"

static const lq_cache *cache_of(const lq_worker *worker, lq_role role) {
    return role == ROLE_KEYS ? &worker->plan->call->k : &worker->plan->call->v;
}

void lq_find_cells(const lq_worker *worker, int64_t entry, lq_block_cells *block) {
    const lq_attention_call *call = worker->plan->call;
    const int64_t count = min_i64(call->cells - entry, BLOCK_ROWS);
    block->listed = count > 0 ? UINT32_MAX : 0;
    block->is_consecutive = true;
    block->cells[0] = entry;
    if (count <= 0 || (count == BLOCK_ROWS && !call->list.data)) return;

    uint32_t listed = 0;
    int64_t last = 0, differences = 0;
    for (int i = 0; i < BLOCK_ROWS; i++) {
        const int64_t cell = i < count ? cell_at(call, worker->bundle.sequence, entry + i) : -1;
        listed |= (uint32_t)(cell >= 0) << i;
        block->cells[i] = last = cell >= 0 ? cell : last;
        differences |= last - block->cells[0] - i;
    }
    block->listed = listed;
    block->is_consecutive = !differences;
}

/* The offsets of a block's entries from its first. `steps` are those of consecutive cells. */
static const int64_t *offsets_in(const lq_block_cells *block, const int64_t *steps, int64_t *room) {
    if (block->is_consecutive) return steps;
    for (int i = 0; i < BLOCK_ROWS; i++) room[i] = (block->cells[i] - block->cells[0]) * steps[1];
    return room;
}

/* ---- Prefetching ---- */

/* Spreads a block's prefetching over the decoding and the product, by the time that each takes. */
static void set_pace(lq_worker *worker, int64_t size, int64_t row_bytes) {
    enum { PASS_COST = 2 }; /* of each of the decoder's two passes, in queries */
    const int32_t cost = 2 * PASS_COST + (int32_t)min_i64(worker->bundle.count, BLOCK_ROWS);
    const int32_t block_bytes = BLOCK_ROWS * (int32_t)row_bytes;
    const int32_t pace = (block_bytes << PACE_BITS) / (cost * (int32_t)size) + 1;
    worker->ahead.decoding_pace = PASS_COST * pace;
    worker->ahead.product_pace = pace;
}

/* Aims at a block of as many heads as the bundle has, in the order of its addresses. */
static void aim_at(lq_worker *worker, lq_role role, const lq_block_cells *block, int64_t head) {
    if (!block->listed) return;
    const lq_entries *rows = &cache_of(worker, role)->rows;
    const int64_t heads = worker->bundle.heads, row_bytes = stored_bytes(rows->type, rows->size);
    const int64_t *offsets = offsets_in(block, worker->steps[role].rows, worker->runs);
    int64_t runs = BLOCK_ROWS, run_bytes = heads * row_bytes;
    if (block->is_consecutive && rows->stride == run_bytes) {
        runs = 1;
        run_bytes *= BLOCK_ROWS;
    } else if (block->is_consecutive && rows->stride < rows->head_stride) {
        offsets = worker->steps[role].heads;
        runs = heads;
        run_bytes = BLOCK_ROWS * row_bytes;
    }
    /* With fans, the cursor covers only the first eighth of the runs, or else of each run. */
    worker->ahead.spacing = 0;
    if (block->is_consecutive && worker->plan->call->runner.isa != LQ_ISA_PORTABLE &&
        has_fast_fans()) {
        if (runs % FAN_LINES == 0) {
            runs /= FAN_LINES;
            worker->ahead.spacing = offsets[runs];
        } else {
            run_bytes = divide_up(run_bytes, FAN_LINES);
            worker->ahead.spacing = run_bytes;
        }
    }
    worker->ahead.start = (uintptr_t)entry_at(rows, worker->bundle.sequence, block->cells[0], head);
    worker->ahead.last_run = offsets + runs - 1;
    worker->ahead.run_bytes = run_bytes;
    start_run(&worker->ahead, offsets);
    set_pace(worker, rows->size, row_bytes);
}

/* Aims at the start of the next tile. After the last tile, the thread will likely take other heads. */
static void aim_past_tile(lq_worker *worker, lq_role role) {
    const lq_attention_plan *plan = worker->plan;
    int64_t entry = worker->next_tile * TILE_CELLS, head = worker->bundle.first_head;
    if (entry >= plan->call->cells) {
        entry = 0;
        head += plan->tasks * plan->bundle_heads;
    }
    if (head >= plan->call->cache_heads) return;
    lq_block_cells block;
    lq_find_cells(worker, entry, &block);
    aim_at(worker, role, &block, head);
}

/* A lone panel reads its open blocks of keys, then of values, and then the next tile's keys. */
static void aim_in_order(lq_worker *worker, lq_role role, const lq_open_blocks *open, int place) {
    const int64_t head = worker->bundle.first_head;
    if (place + 1 < open->count)
        aim_at(worker, role, &worker->blocks[open->at[place + 1].index], head);
    else if (role == ROLE_KEYS)
        aim_at(worker, ROLE_VALUES, &worker->blocks[open->at[0].index], head);
    else
        aim_past_tile(worker, ROLE_KEYS);
}

/* With several, the block after this one may be the next panel's to decode. */
static void aim_at_next(lq_worker *worker, lq_role role, int index) {
    if (index + 1 < TILE_BLOCKS && worker->blocks[index + 1].listed)
        aim_at(worker, role, &worker->blocks[index + 1], worker->bundle.first_head);
    else
        aim_past_tile(worker, role);
}

/* ---- Opening ---- */

/* Rows that lie a multiple of this apart fall in so few sets of the level-1 cache that they would be
 * gone before the decoder's second pass. */
static bool needs_copy(const lq_entries *rows) {
    return rows->stride % 2048 == 0 && format_of(rows->type).bits == 16 && rows->size % 64 == 0;
}

/* A bundle of several panels keeps the tile's blocks for them all. One of a single panel uses the
 * same memory for each block, so that it stays in the level-1 cache. */
void lq_open_block(lq_worker *worker, lq_role role, const lq_open_blocks *open, int place,
                   lq_cache_block *block) {
    const lq_attention_plan *plan = worker->plan;
    const lq_bundle *bundle = &worker->bundle;
    const lq_cache *cache = cache_of(worker, role);
    const bool is_kept = panels_in(bundle) > 1;
    const int index = open->at[place].index;
    uint8_t *memory = worker->slot + (role == ROLE_KEYS ? plan->layout.keys : plan->layout.values);
    block->role = role;
    block->cache = cache;
    block->decoder = &plan->decoders[cache->rows.type];
    block->rows =
        (lq_integer_rows *)(memory + (is_kept ? index * integer_rows_bytes(cache->rows.size) : 0));
    block->is_decoded = worker->decoded[role] >> index & 1;
    worker->ahead.due = worker->ahead.decoding_pace = worker->ahead.product_pace = 0;
    if (block->is_decoded) return;
    worker->decoded[role] |= 1U << index;

    const lq_block_cells *cells = &worker->blocks[index];
    const lq_cache_steps *steps = &worker->steps[role];
    block->stored = (lq_stored_rows){
        .data = entry_at(&cache->rows, bundle->sequence, cells->cells[0], bundle->first_head),
        .offsets = offsets_in(cells, steps->rows, block->offsets),
        .size = cache->rows.size,
        .copy = !plan->many && needs_copy(&cache->rows) ? worker->slot + plan->layout.copy : NULL};
    block->copy_offsets = steps->copies;
    if (cache->scales.data) {
        block->stored.scales =
            entry_at(&cache->scales, bundle->sequence, cells->cells[0], bundle->first_head);
        block->stored.scale_offsets = offsets_in(cells, steps->scales, block->scale_offsets);
    }
    if (is_kept)
        aim_at_next(worker, role, index);
    else
        aim_in_order(worker, role, open, place);
}
