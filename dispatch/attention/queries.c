#include "dispatch/attention/queries.h"

#include <math.h>

static int64_t head_of(const lq_attention_call *call, lq_query_cursor at) {
    return at.cache_head * call->group + at.member;
}

void lq_prepare_queries(const lq_attention_plan *plan, const lq_bundle *bundle, int64_t first,
                        int64_t count, uint8_t *queries) {
    const lq_attention_call *call = plan->call;
    const lq_entries *q = &call->q;
    const float scale = is_zero(call->scale) ? 1 / sqrtf((float)(unsigned)q->size) : call->scale;
    int64_t offsets[BLOCK_ROWS];
    const lq_stored_rows rows = {.data = entry_at(q, bundle->sequence, 0, 0),
                                 .offsets = offsets,

                                 .size = q->size};
    lq_prefetcher idle = {0};
    lq_query_cursor at = query_at(call, bundle, first);
    for (int64_t left = count; left > 0; left -= block_queries(plan)) {
        const int64_t used = min_i64(left, block_queries(plan));
        for (int64_t i = 0; i < used; i++, next_query(call, bundle, &at))
            offsets[i] = at.token * q->stride + head_of(call, at) * q->head_stride;
        for (int64_t i = used; i < BLOCK_ROWS; i++) offsets[i] = 0;
        lq_integer_rows *block = (lq_integer_rows *)queries;
        plan->decoders[q->type].measure(&rows, ROLE_QUERIES, block, &idle);
        plan->decoders[q->type].convert(&rows, ROLE_QUERIES, block, &idle);
        plan->loops->prepare(block, used, q->size, scale);
        queries += integer_rows_bytes(q->size);
    }
}

void lq_prefetch_queries(const lq_attention_plan *plan, const lq_bundle *bundle, int64_t first,
                         int64_t count, const lq_entries *rows) {
    const lq_attention_call *call = plan->call;
    const int64_t bytes = bytes_of(rows->type, rows->size);
    lq_query_cursor at = query_at(call, bundle, first);
    for (int64_t i = 0; i < count; i++, next_query(call, bundle, &at))
        prefetch_to_level_2(
            (uintptr_t)entry_at(rows, bundle->sequence, at.token, head_of(call, at)), bytes);
}

/* A sink is a first cell whose value is 0. Without one, that cell's score is -infinity. */
void lq_start_queries(const lq_attention_plan *plan, const lq_bundle *bundle, int64_t first,
                      int64_t count, lq_attention_sums sums) {
    const lq_attention_call *call = plan->call;
    lq_query_cursor at = query_at(call, bundle, first);
    for (int64_t i = 0; i < count; i++, next_query(call, bundle, &at)) {
        sums.maxima[i] = call->sinks ? f32_at(call->sinks, head_of(call, at)) : -INFINITY;
        sums.totals[i] = 1;
    }
    memset(sums.values, 0, (size_t)(count * sums_pitch(call->y.size)) * sizeof(float));
}

void lq_write_queries(const lq_attention_plan *plan, const lq_bundle *bundle, int64_t first,
                      int64_t count, lq_attention_sums sums) {
    const lq_attention_call *call = plan->call;
    uint8_t *targets[MOST_BUNDLE_QUERIES];
    lq_query_cursor at = query_at(call, bundle, first);
    for (int64_t i = 0; i < count; i++, next_query(call, bundle, &at))
        targets[i] = entry_at(&call->y, bundle->sequence, at.token, head_of(call, at));
    plan->kernel->write(sums, count, call->y.size, call->v.rows.type, call->y.type, targets);
}
