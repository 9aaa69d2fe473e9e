#include "dispatch/elementwise/search.h"

#include "codecs/scalar.h"

lq_status lq_check_search(bool search, const lq_tensor *importance, const lq_arg *y,
                          lq_type searchable, const lq_runner *runner, lq_search_plan *plan,
                          lq_error *error) {
    plan->kernels = search ? best_tier(lq_search_tiers, runner->features) : NULL;
    plan->importance = (lq_arg){0};
    if (importance && !search)
        return lq_fail(error, LQ_BAD_VALUE, "importance is given, but search is false");
    if (search && y->type != searchable)
        return lq_fail(error, LQ_BAD_VALUE, "search is true, but dst_type is %s; it must be %s",
                       lq_type_name(y->type), lq_type_name(searchable));
    if (!importance) return LQ_OK;
    return lq_check_shaped("importance", importance, 1 << LQ_F32, 1, &y->cols, "x",
                           &plan->importance, error);
}

/* The bits of element i. -0 becomes 0, so that any valid importance is below infinity's bits. */
static uint32_t importance_bits(const lq_arg *importance, int64_t i) {
    uint32_t bits;
    memcpy(&bits, importance->data + i * (int64_t)sizeof bits, sizeof bits);
    return bits & F32_MAGNITUDE ? bits : 0;
}

static lq_status find_largest(const lq_arg *importance, float *largest, lq_error *error) {
    uint32_t most = 0;
    for (int64_t i = 0; i < importance->cols; i++) {
        const uint32_t bits = importance_bits(importance, i);
        most = bits > most ? bits : most;
    }
    *largest = float_of(most);
    if (most < F32_INFINITY) return LQ_OK;
    int64_t bad = 0;
    while (importance_bits(importance, bad) < F32_INFINITY) bad++;
    return lq_fail(error, LQ_BAD_VALUE,
                   "importance[%lld] is %s; it must be finite and not negative", (long long)bad,
                   lq_format_float(float_of(importance_bits(importance, bad))).text);
}

lq_status lq_plan_search(lq_scheme scheme, int64_t width, lq_search_plan *plan, lq_error *error) {
    if (!plan->kernels) return LQ_OK;
    plan->search = (lq_search){
        .scheme = scheme, .width = width, .importance = plan->importance.data, .tensor_scale = 1};
    return find_largest(&plan->importance, &plan->search.largest_importance, error);
}

void lq_run_search(const lq_search_plan *plan, const lq_tile *tile, int64_t col, lq_grid scale) {
    if (!plan->kernels) return;
    lq_search search = plan->search;
    if (search.importance) search.importance += bytes_of(LQ_F32, col);
    plan->kernels->search(tile, &search, scale);
}
