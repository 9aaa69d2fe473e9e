/* One thread's state, as it takes a bundle through the cache a tile at a time. */
#ifndef LQ_DISPATCH_ATTENTION_WORKER_H
#define LQ_DISPATCH_ATTENTION_WORKER_H

#include "dispatch/attention/queries.h"

typedef struct lq_worker {
    const lq_attention_plan *plan;
    uint8_t *slot;
    lq_bundle bundle;
    unsigned has_queries; /* a bit for each panel whose queries are ready in the slot */

    int64_t tile;
    int64_t next_tile;             /* where it expects to go on, for prefetching */
    uint32_t listed[TILE_BLOCKS];  /* a bit for each entry that exists, and that the list opens */
    int64_t cells[TILE_CELLS];     /* the cache's cell for each of those, and any for the rest */
    unsigned has_keys, has_values; /* a bit for each block that is decoded in the slot */

    lq_prefetcher ahead;
    uintptr_t runs[BLOCK_ROWS];
} lq_worker;

/* The queries of a panel that share a cache head. */
typedef struct lq_panel_span {
    int64_t index;
    int64_t first, count; /* among the bundle's */
    int64_t first_token, last_token;
} lq_panel_span;

static inline int64_t panels_in(const lq_bundle *bundle) {
    return divide_up(bundle->count, BLOCK_ROWS);
}

static inline int64_t panel_queries(const lq_bundle *bundle, int64_t panel) {
    return bundle->heads * min_i64(bundle->count - panel * BLOCK_ROWS, BLOCK_ROWS);
}

/* ---- tiles.c ---- */

void lq_take_bundle(lq_worker *worker, lq_bundle bundle);
void lq_take_tile(lq_worker *worker, int64_t tile, int64_t next_tile);

/* Finds one panel's sums over the tile. If all of it is closed, this returns false and leaves them
 * alone. */
bool lq_sum_tile(lq_worker *worker, int64_t panel, lq_attention_sums sums);

/* ---- masks.c ---- */

void lq_forget_mask(lq_worker *worker);

/* The blocks of the tile that matter to a panel, in order. */
typedef struct lq_open_blocks {
    int count;
    struct {
        int index;
        bool has_bias, has_closed_cells; /* by the mask, and in other ways */
    } at[TILE_BLOCKS];
} lq_open_blocks;

lq_open_blocks lq_find_open_blocks(lq_worker *worker, const lq_panel_span *span);

void lq_describe_mask(const lq_worker *worker, const lq_panel_span *span, int block, bool has_bias,
                      lq_block_mask *mask);

#endif
