#include "dispatch/products/routes.h"

void lq_add_segments(lq_routes *routes, int64_t expert, int64_t rows, int64_t most) {
    for (int64_t count; rows; rows -= count, routes->row_count += count) {
        count = even_share(rows, most);
        routes->segments[routes->segment_count++] = (lq_segment){expert, routes->row_count, count};
    }
}

lq_status lq_check_expert_ids(const lq_arg *ids, const lq_packed *packed, lq_error *error) {
    for (int64_t row = 0; row < ids->rows; row++) {
        for (int64_t choice = 0; choice < ids->cols; choice++) {
            const int64_t id = lq_index_at(ids, row, choice);
            if (id < -1 || id >= packed->experts)
                return lq_fail(error, LQ_BAD_VALUE,
                               "expert_ids[%lld][%lld] is %lld; it must be from -1 to %lld",
                               (long long)row, (long long)choice, (long long)id,
                               (long long)packed->experts - 1);
            if (id > 0) LQ_TRY(lq_check_expert(packed, id, error));
        }
    }
    return LQ_OK;
}

/* A counting sort. */
void lq_sort_by_expert(const lq_arg *ids, int64_t experts, int64_t most, int64_t *counts,
                       lq_routes *routes) {
    memset(counts, 0, (size_t)experts * sizeof *counts);
    for (int64_t row = 0; row < ids->rows; row++) {
        for (int64_t choice = 0; choice < ids->cols; choice++) {
            const int64_t id = lq_index_at(ids, row, choice);
            if (id >= 0) counts[id]++;
        }
    }
    int64_t *next_place = counts;
    for (int64_t expert = 0; expert < experts; expert++) {
        const int64_t first = routes->row_count;
        lq_add_segments(routes, expert, counts[expert], most);
        next_place[expert] = first;
    }
    for (int64_t row = 0; row < ids->rows; row++) {
        for (int64_t choice = 0; choice < ids->cols; choice++) {
            const int64_t id = lq_index_at(ids, row, choice);
            if (id >= 0) routes->y_rows[next_place[id]++] = row * ids->cols + choice;
        }
    }
}
