/* A call of lq_attention, as checked. */
#ifndef LQ_DISPATCH_ATTENTION_CALL_H
#define LQ_DISPATCH_ATTENTION_CALL_H

#include "dispatch/backend.h"
#include "kernels/attention/attention.h"

extern const lq_tier lq_decoder_tiers[];   /* of arrays of lq_row_decoder */
extern const lq_tier lq_attention_tiers[]; /* of lq_attention_kernel */
extern const lq_tier lq_direct_tiers[];    /* of lq_direct_kernel, or NULL */

/* A tensor with an entry for each sequence, position and head. A position is a token or a cell, and
 * an entry is a row or a number. `data` is NULL if the tensor is absent. */
typedef struct lq_entries {
    uint8_t *data;
    lq_type type;
    int64_t size; /* of a row, in elements */
    int64_t sequence_stride, stride, head_stride;
} lq_entries;

static inline uint8_t *entry_at(const lq_entries *t, int64_t sequence, int64_t position,
                                int64_t head) {
    return t->data + sequence * t->sequence_stride + position * t->stride + head * t->head_stride;
}

/* k or v. */
typedef struct lq_cache {
    lq_entries rows, scales;
} lq_cache;

typedef struct lq_attention_call {
    lq_runner runner;
    int64_t sequences, tokens;
    int64_t cells; /* that are used */
    int64_t cache_heads;
    int64_t group; /* the query heads for each cache head */
    lq_entries q, y, list;
    lq_entries mask; /* its cells take the place of heads */
    const uint8_t *sinks;
    lq_cache k, v;
    float scale, soft_cap;
    bool causal;
} lq_attention_call;

/* The cache's cell for that entry of the list. It is negative if the list closes it. */
static inline int64_t cell_at(const lq_attention_call *call, int64_t sequence, int64_t entry) {
    if (!call->list.data) return entry;
    int32_t cell;
    memcpy(&cell, entry_at(&call->list, sequence, entry, 0), sizeof cell);
    return cell;
}

/* How many entries `causal` leaves open to a token. */
static inline int64_t cells_seen_by(const lq_attention_call *call, int64_t token) {
    return call->causal ? max_i64(call->cells - call->tokens + token + 1, 0) : call->cells;
}

/* y has elements, and the workspace has lq_attention_room's bytes. */
void lq_run_attention(const lq_attention_call *call, void *workspace);

#endif
