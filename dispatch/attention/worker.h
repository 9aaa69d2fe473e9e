/* One thread's state, as it takes a bundle through the cache a tile at a time. */
#ifndef LQ_DISPATCH_ATTENTION_WORKER_H
#define LQ_DISPATCH_ATTENTION_WORKER_H

#include "dispatch/attention/queries.h"

/* The cache's cells for a block of entries. */
typedef struct lq_block_cells {
    uint32_t listed;           /* a bit for each entry that exists, and that the list opens */
    bool is_consecutive;       /* then only the first of `cells` is filled */
    int64_t cells[BLOCK_ROWS]; /* the entries that aren't listed have a neighbour's */
} lq_block_cells;

/* The first multiples of the strides of k or v. */
typedef struct lq_cache_steps {
    int64_t rows[BLOCK_ROWS], heads[MOST_BUNDLE_HEADS], scales[BLOCK_ROWS], copies[BLOCK_ROWS];
} lq_cache_steps;

typedef struct lq_worker {
    const lq_attention_plan *plan;
    uint8_t *slot;
    lq_cache_steps steps[2]; /* of k and v */

    lq_bundle bundle;
    unsigned has_queries; /* a bit for each panel whose queries are ready in the slot */

    int64_t tile;
    int64_t next_tile; /* where it expects to go on, for prefetching */
    lq_block_cells blocks[TILE_BLOCKS];
    unsigned decoded[2]; /* of k and v: a bit for each block that is in the slot */

    lq_prefetcher ahead;
    int64_t runs[BLOCK_ROWS];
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

void lq_start_worker(lq_worker *worker, const lq_attention_plan *plan, uint8_t *slot);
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

/* ---- blocks.c ---- */

/* The cells of the block that starts at that entry. */
void lq_find_cells(const lq_worker *worker, int64_t entry, lq_block_cells *block);

/* A block of k or v, which is decoded a head at a time. */
typedef struct lq_cache_block {
    lq_role role;
    const lq_cache *cache;
    const lq_row_decoder *decoder;
    lq_integer_rows *rows;
    bool is_decoded;       /* by an earlier panel; then the rest isn't filled */
    lq_stored_rows stored; /* those of the bundle's first head */
    const int64_t *copy_offsets;
    int64_t offsets[BLOCK_ROWS], scale_offsets[BLOCK_ROWS]; /* if its cells aren't consecutive */
} lq_cache_block;

/* Also aims the prefetcher at a later block. */
void lq_open_block(lq_worker *worker, lq_role role, const lq_open_blocks *open, int place,
                   lq_cache_block *block);

#endif
