/* The start and the end of a bundle's work: reading q and the sinks, and writing y. */
#ifndef LQ_DISPATCH_ATTENTION_QUERIES_H
#define LQ_DISPATCH_ATTENTION_QUERIES_H

#include "dispatch/attention/plan.h"

/* Follows a bundle's queries in their order: by cache head, then by token, then by query head. */
typedef struct lq_query_cursor {
    int64_t cache_head, token, member;
    int64_t left; /* of this cache head's */
} lq_query_cursor;

static inline lq_query_cursor query_at(const lq_attention_call *call, const lq_bundle *bundle,
                                       int64_t index) {
    const int64_t within = index % bundle->count, query = bundle->first + within;
    return (lq_query_cursor){bundle->first_head + index / bundle->count, query / call->group,
                             query % call->group, bundle->count - within};
}

/* Only a bundle that starts at the first token has several cache heads. */
static inline void next_query(const lq_attention_call *call, const lq_bundle *bundle,
                              lq_query_cursor *at) {
    if (--at->left == 0) {
        *at = (lq_query_cursor){.cache_head = at->cache_head + 1, .left = bundle->count};
    } else if (++at->member == call->group) {
        at->member = 0;
        at->token++;
    }
}

/* These take `count` of the bundle's queries from `first` on, and the memory of just those. */

/* Fills a series of lq_integer_rows. */
void lq_prepare_queries(const lq_attention_plan *plan, const lq_bundle *bundle, int64_t first,
                        int64_t count, uint8_t *queries);
/* `rows` is q or y. */
void lq_prefetch_queries(const lq_attention_plan *plan, const lq_bundle *bundle, int64_t first,
                         int64_t count, const lq_entries *rows);
void lq_start_queries(const lq_attention_plan *plan, const lq_bundle *bundle, int64_t first,
                      int64_t count, lq_attention_sums sums);
void lq_write_queries(const lq_attention_plan *plan, const lq_bundle *bundle, int64_t first,
                      int64_t count, lq_attention_sums sums);

#endif
