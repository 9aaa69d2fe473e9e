#include "dispatch/attention/plan.h"

#include "dispatch/workspace.h"

/* A bundle's queries and sums should leave room in the level-2 cache for a tile. */
static int64_t most_bundle_queries(int64_t k_size, int64_t v_size) {
    const int64_t fitting = (384 << 10) / (2 * k_size + 4 * v_size) / BLOCK_ROWS * BLOCK_ROWS;
    return max_i64(min_i64(fitting, MOST_BUNDLE_QUERIES), MOST_PANEL_QUERIES);
}

static lq_attention_layout lay_out(int threads, int64_t k_size, int64_t v_size) {
    enum { SHARED_QUERIES_PER_THREAD = 512 };
    const int64_t queries = most_bundle_queries(k_size, v_size);
    lq_attention_layout at = {0};
    int64_t *size = &at.slot_bytes;
    at.queries = reserve(size, queries / BLOCK_ROWS, integer_rows_bytes(k_size));
    at.sums = reserve(size, 1, sums_bytes(queries, v_size));
    at.scores = reserve(size, MOST_PANEL_QUERIES * TILE_CELLS, sizeof(float));
    at.residues = reserve(size, MOST_PANEL_QUERIES * RESIDUES, sizeof(float));
    at.tile_sums = reserve(size, 1, sums_bytes(MOST_PANEL_QUERIES, v_size));
    at.keys = reserve(size, TILE_BLOCKS, integer_rows_bytes(k_size));
    at.values = reserve(size, TILE_BLOCKS, integer_rows_bytes(v_size));
    at.copy = reserve(size, 1, words_bytes(max_i64(k_size, v_size)));
    at.classes = reserve(size, MOST_PANELS_IN_BUNDLE, REMEMBERED_BLOCKS);
    if (threads > 1)
        reserve(&at.shared_bytes, threads, sums_bytes(SHARED_QUERIES_PER_THREAD, v_size));
    return at;
}

size_t lq_attention_room(int threads, int64_t k_size, int64_t v_size) {
    const lq_attention_layout at = lay_out(threads, k_size, v_size);
    const uint64_t size = (uint64_t)(CACHE_LINE + at.shared_bytes + threads * at.slot_bytes);
    return size == (size_t)size ? (size_t)size : SIZE_MAX;
}

static int64_t product_or_most(int64_t a, int64_t b) {
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) || product > INT64_MAX / 4 ? INT64_MAX / 4
                                                                             : product;
}

/* Roughly the cycles that a bundle spends on a cell. Decoding a row costs as much as eight queries,
 * and a query's softmax as much as 32 elements. */
static int64_t cell_cost(const lq_attention_call *call, int64_t heads, int64_t queries) {
    const int64_t sizes = call->k.rows.size + call->v.rows.size + 32;
    return divide_up(product_or_most(product_or_most(heads, queries + 8), sizes), 64);
}

static void cut(lq_attention_plan *plan, int64_t heads, int64_t queries) {
    const lq_attention_call *call = plan->call;
    const int64_t all_queries = call->tokens * call->group;
    plan->head_parts = divide_up(call->cache_heads, heads);
    plan->query_parts = divide_up(all_queries, queries);
    plan->bundle_heads = divide_up(call->cache_heads, plan->head_parts);
    plan->bundle_queries =
        min_i64(round_up(divide_up(all_queries, plan->query_parts), BLOCK_ROWS), all_queries);
    plan->bundles = call->sequences * plan->head_parts * plan->query_parts;
}

/* The tiles of each bundle that the workspace has room for, beside its sums so far. */
static int64_t tiles_in_round(const lq_attention_plan *plan) {
    const int64_t fitting =
        plan->layout.shared_bytes / sums_bytes(bundle_room(plan), plan->call->v.rows.size);
    const int64_t tiles = fitting / plan->bundles - 1;
    int64_t step = plan->tasks; /* the fewest tiles that give each thread as many */
    for (int64_t items = plan->bundles; step % 2 == 0 && items % 2 == 0; items /= 2) step /= 2;
    return tiles < step ? 0 : tiles / step * step;
}

/* Roughly the cycles until the last thread ends. */
static int64_t duration(const lq_attention_plan *plan) {
    enum { MERGING_ROUND = 6000 };
    const int64_t cells = plan->call->cells;
    const int64_t cost = cell_cost(plan->call, plan->bundle_heads, plan->bundle_queries);
    if (!plan->round_tiles)
        return product_or_most(product_or_most(divide_up(plan->bundles, plan->tasks), cells), cost);
    const int64_t items = product_or_most(plan->bundles, divide_up(cells, TILE_CELLS));
    return product_or_most(divide_up(items, plan->tasks), TILE_CELLS * cost * 17 / 16) +
           MERGING_ROUND;
}

/* Tries smaller and smaller bundles, whole and by tiles. Each must be clearly quicker than the best
 * so far, as larger ones read memory better. */
static void share_out(lq_attention_plan *plan) {
    lq_attention_plan trial = *plan;
    int64_t least = duration(plan);
    for (;;) {
        for (int by_tiles = 0; by_tiles < 2; by_tiles++) {
            trial.round_tiles = by_tiles ? tiles_in_round(&trial) : 0;
            const int64_t cycles = duration(&trial);
            if (cycles + cycles / 12 >= least) continue;
            least = cycles;
            *plan = trial;
        }
        if (trial.bundles >= 8 * trial.tasks) break;
        if (trial.bundle_heads > 1)
            cut(&trial, trial.bundle_heads - 1, trial.bundle_queries);
        else if (trial.bundle_queries > BLOCK_ROWS)
            cut(&trial, 1, round_up(trial.bundle_queries, BLOCK_ROWS) - BLOCK_ROWS);
        else
            break;
    }
}

static lq_direct_product *direct_product(const lq_direct_kernel *kernel, const lq_entries *rows) {
    return rows->size % DIRECT_STEP ? NULL : kernel->multiply[rows->type];
}

static void choose_kernels(lq_attention_plan *plan, int64_t queries) {
    const unsigned features = plan->call->runner.features;
    plan->decoders = best_tier(lq_decoder_tiers, features);
    plan->kernel = best_tier(lq_attention_tiers, features);
    plan->many = queries > MOST_FEW_QUERIES;
    plan->loops = plan->many ? &plan->kernel->many : &plan->kernel->few;
    plan->name = plan->loops->name;

    const lq_direct_kernel *direct = best_tier(lq_direct_tiers, features);
    if (!direct || queries > MOST_DIRECT_QUERIES) return;
    plan->direct_keys = direct_product(direct, &plan->call->k.rows);
    plan->direct_values = direct_product(direct, &plan->call->v.rows);
    if (plan->direct_keys || plan->direct_values) plan->name = direct->name;
}

lq_attention_plan lq_plan_attention(const lq_attention_call *call) {
    enum { LEAST_CYCLES_PER_TASK = 8000 };
    const int64_t k_size = call->k.rows.size, v_size = call->v.rows.size;
    const int64_t queries = call->tokens * call->group;
    lq_attention_plan plan = {.call = call,
                              .layout = lay_out(call->runner.threads, k_size, v_size)};
    choose_kernels(&plan, queries);
    plan.tasks = tasks_for(&call->runner, product_or_most(call->sequences, call->cells),
                           cell_cost(call, call->cache_heads, queries), LEAST_CYCLES_PER_TASK);
    if (plan.many)
        cut(&plan, 1, most_bundle_queries(k_size, v_size));
    else
        cut(&plan,
            min_i64(MOST_PANEL_QUERIES / BLOCK_ROWS * (BLOCK_ROWS / queries), MOST_BUNDLE_HEADS),
            queries);
    if (plan.tasks > 1) share_out(&plan);
    return plan;
}

/* The last tokens come first, as they see the most cells. The heads of the same tokens follow each
 * other, as they have the same mask. */
lq_bundle lq_bundle_at(const lq_attention_plan *plan, int64_t index) {
    const lq_attention_call *call = plan->call;
    const int64_t first_head = index % plan->head_parts * plan->bundle_heads;
    const int64_t rest = index / plan->head_parts;
    const int64_t first = (plan->query_parts - 1 - rest % plan->query_parts) * plan->bundle_queries;
    return (lq_bundle){.sequence = rest / plan->query_parts,
                       .first_head = first_head,
                       .heads = min_i64(plan->bundle_heads, call->cache_heads - first_head),
                       .first = first,
                       .count = min_i64(plan->bundle_queries, call->tokens * call->group - first)};
}
