/* Attention's plan: its kernels, how its queries and cells are shared out, and its workspace. */
#ifndef LQ_DISPATCH_ATTENTION_PLAN_H
#define LQ_DISPATCH_ATTENTION_PLAN_H

#include "dispatch/attention/call.h"

enum {
    MOST_PANELS_IN_BUNDLE = 16,
    MOST_BUNDLE_QUERIES = MOST_PANELS_IN_BUNDLE * BLOCK_ROWS,
    MOST_PANEL_QUERIES = 128,
    MOST_BUNDLE_HEADS = BLOCK_ROWS,
    REMEMBERED_BLOCKS = 4096 /* of the mask, whose classes a thread keeps for each panel */
};

/* A bundle is the queries that a thread takes through the cache together. With few queries for each
 * cache head, it has those of several heads, in one panel, and so reads memory nearly in order. With
 * many, it has several panels of one head, which share the work of decoding it. */
typedef struct lq_bundle {
    int64_t sequence;
    int64_t first_head, heads; /* of the cache */
    int64_t first, count;      /* of each head's queries, which go token by token */
} lq_bundle;

/* Offsets in bytes. The first two are in the workspace, and the rest in each thread's slot. */
typedef struct lq_attention_layout {
    int64_t shared_bytes, slot_bytes;
    int64_t queries, sums, scores, residues, tile_sums, keys, values, copy, classes;
} lq_attention_layout;

typedef struct lq_attention_plan {
    const lq_attention_call *call;
    const lq_row_decoder *decoders;
    const lq_attention_kernel *kernel;
    const lq_attention_loops *loops;
    lq_direct_product *direct_keys, *direct_values; /* or NULL */
    const char *name;
    bool many;
    int64_t tasks;
    int64_t bundle_heads, bundle_queries; /* at most; the latter for each head */
    int64_t head_parts, query_parts, bundles;
    /* If the bundles are too few for the threads, their tiles are shared out instead. The tiles' sums
     * then wait in the workspace to be merged, this many at a time for each bundle. Otherwise 0. */
    int64_t round_tiles;
    lq_attention_layout layout;
} lq_attention_plan;

/* The bytes of the workspace. */
size_t lq_attention_room(int threads, int64_t k_size, int64_t v_size);

lq_attention_plan lq_plan_attention(const lq_attention_call *call);

lq_bundle lq_bundle_at(const lq_attention_plan *plan, int64_t index);

/* The queries in each of a panel's blocks. With few, those of a cache head stay together. */
static inline int64_t block_queries(const lq_attention_plan *plan) {
    return plan->many ? BLOCK_ROWS : BLOCK_ROWS / plan->bundle_queries * plan->bundle_queries;
}

/* The queries that a bundle's sums have room for. */
static inline int64_t bundle_room(const lq_attention_plan *plan) {
    return round_up(plan->bundle_heads * plan->bundle_queries, plan->many ? BLOCK_ROWS : 16);
}

/* `room` is a multiple of 16 queries, which keeps each part aligned. */
static inline int64_t sums_bytes(int64_t room, int64_t v_size) {
    return room * (2 + sums_pitch(v_size)) * (int64_t)sizeof(float);
}

/* The sums that lie at `memory`, from query `first` on. */
static inline lq_attention_sums sums_at(void *memory, int64_t room, int64_t v_size, int64_t first) {
    float *numbers = memory;
    return (lq_attention_sums){numbers + first, numbers + room + first,
                               numbers + 2 * room + first * sums_pitch(v_size)};
}

#endif
