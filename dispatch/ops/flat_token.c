/* Two GEMMs, a panel at a time, and then the quantiser while z is in cache. int4 is quantised
 * during the next token's GEMMs. */
#include "dispatch/ops/flat_token.h"

static lq_tile token_of(const lq_flat_job *job, int64_t token) {
    return (lq_tile){.x = job->x.data + token * job->m * job->x.stride,
                     .rows = job->m,
                     .cols = job->n,
                     .x_stride = job->x.stride,
                     .from = job->x.type,
                     .to = LQ_F32};
}

/* x * P2, apart from the choice of a panel. */
typedef struct {
    void (*multiply)(const lq_gemm *gemm);
    const uint8_t *p2;
    lq_gemm gemm;
} first_product;

/* Copies x to `left`: as bf16 pairs where those are exact, and otherwise as f32. */
static first_product prepare_x(const lq_flat_job *job, const lq_gemm_kernels *kernels, lq_tile x,
                               uint8_t *left) {
    const lq_factors *factors = &job->factors;
    const lq_pair_kernels *pairs = lq_pair_kernels_for(&job->runner);
    lq_gemm gemm = {.rows = job->m, .left = left};
    x.y = left;
    if (pairs && factors->has_pairs && x.from == LQ_BF16) {
        gemm.depth = pairs_in(job->n);
        gemm.left_stride = x.y_stride = padded_bytes(1, gemm.depth);
        if (pairs->pair_columns(&x))
            return (first_product){pairs->multiply, factors->packed + pairs_offset(job->m, job->n),
                                   gemm};
    }
    gemm.depth = job->n;
    gemm.left_stride = x.y_stride = job->n * WORD;
    kernels->widen(&x);
    return (first_product){kernels->multiply, factors->packed + p2_offset(job->m), gemm};
}

static void multiply_by_p2(first_product *first, lq_panel panel, uint8_t *to) {
    first->gemm.cols = panel.cols;
    first->gemm.panel = first->p2 + panel.col * first->gemm.depth * WORD;
    first->gemm.out = to;
    first->gemm.out_stride = panel.cols * WORD;
    first->multiply(&first->gemm);
}

/* Share `index` of `count` of the next token, which the GEMMs fetch while they work. */
static lq_next_rows next_token(const lq_flat_job *job, int64_t token, int index, int count) {
    if (token + 1 == job->tokens) return (lq_next_rows){0};
    const int64_t share = round_up(divide_up(job->x.row_bytes, count), CACHE_LINE);
    return (lq_next_rows){(uintptr_t)token_of(job, token + 1).x + index * share, job->x.stride,
                          index * share < job->x.row_bytes ? share : 0};
}

/* Leaves z without gaps between its rows. The last panel's padding spills from each row of z into
 * the start of the next, so the panels go from right to left, and later stores repair that. */
static void transform(const lq_flat_job *job, int64_t token, uint8_t *slot, uint8_t *z,
                      lq_backlog *backlog) {
    const lq_gemm_kernels *kernels = lq_gemm_kernels_for(&job->runner);
    const int64_t m = job->m, n = job->n;
    const lq_tile x = token_of(job, token);
    uint8_t *middle = slot + flat_matrix_bytes(m, n);
    const bool has_p2 = job->factors.n;
    first_product first = has_p2 ? prepare_x(job, kernels, x, slot) : (first_product){0};
    first.gemm.backlog = backlog;
    lq_gemm second = {.rows = m,
                      .depth = m,
                      .left = job->factors.packed,
                      .left_stride = padded_bytes(1, m),
                      .panel = middle,
                      .out_stride = n * WORD,
                      .backlog = backlog};
    const int panels = lq_panel_count(kernels->panel, n);
    for (int i = panels - 1; i >= 0; i--) {
        const lq_panel panel = lq_panel_at(kernels->panel, n, i);
        if (has_p2)
            multiply_by_p2(&first, panel, middle);
        else
            lq_widen_panel(kernels, &x, panel, middle);
        second.cols = panel.cols;
        second.out = z + panel.col * WORD;
        second.next = next_token(job, token, i, panels);
        kernels->multiply(&second);
    }
}

static void store_mxfp4(const lq_flat_job *job, int64_t token, const uint8_t *z) {
    int64_t count = job->m * job->n, pairs = job->scale.shape[1], stride = job->scale.stride;
    uint8_t scales[LQ_FLAT_MAX_SIDE * LQ_FLAT_MAX_SIDE / 32];
    scales[2 * pairs - 1] = 0;
    lq_tile tile = {z,
                    job->y.data + token * job->y.stride,
                    1,
                    count,
                    count * WORD,
                    count / 2,
                    LQ_F32,
                    LQ_E2M1,
                    false,
                    ROUND_NEAREST};
    job->runner.kernels->mx_quant(&tile, job->options.dst_type_max,
                                  (lq_grid){scales, 2 * pairs, LQ_E8M0});
    /* Each pair is a row of the tensor, so there may be gaps between them. */
    uint8_t *to = job->scale.data + token * pairs * stride;
    for (int64_t i = 0; i < pairs; i++) memcpy(to + i * stride, scales + 2 * i, 2);
}

/* Where it can, this stores only the scale, and returns the rest of the work. */
static lq_backlog store_int4(const lq_flat_job *job, int64_t token, const lq_tile *z) {
    const lq_grid grid = lq_grid_at(lq_grid_of(&job->scale), 0, token);
    const float amax = job->runner.kernels->amax(z);
    const lq_scale_rule rule = {.largest = format_of(LQ_INT4).largest / job->options.clip_ratio,
                                .amax = &amax};
    const float scale = amax / rule.largest;
    if (z->rows == 1 && scale > 0 && bits_of(scale) < F32_INFINITY) {
        memcpy(grid.data, &scale, sizeof scale);
        return (lq_backlog){z->x, z->y, z->cols, scale};
    }
    job->runner.kernels->block_quant(z, (lq_block){z->rows, z->cols}, &rule, grid);
    return (lq_backlog){0};
}

/* With 1 as the largest value, a given amax is the scale. */
void lq_flat_finish(const lq_flat_job *job, const lq_backlog *backlog) {
    if (!backlog->count) return;
    const lq_tile rest = {.x = backlog->values,
                          .y = backlog->codes,
                          .rows = 1,
                          .cols = backlog->count,
                          .from = LQ_F32,
                          .to = LQ_INT4};
    float scale;
    job->runner.kernels->block_quant(&rest, (lq_block){1, rest.cols},
                                     &(lq_scale_rule){.largest = 1, .amax = &backlog->scale},
                                     (lq_grid){(uint8_t *)&scale, sizeof scale, LQ_F32});
}

static lq_backlog store(const lq_flat_job *job, int64_t token, const uint8_t *z) {
    if (job->y.type == LQ_E2M1) {
        store_mxfp4(job, token, z);
        return (lq_backlog){0};
    }
    const lq_tile rows = {z,
                          job->y.data + token * job->m * job->y.stride,
                          job->m,
                          job->n,
                          job->n * WORD,
                          job->y.stride,
                          LQ_F32,
                          job->y.type,
                          false,
                          ROUND_NEAREST};
    const lq_tile tile = flattened(&rows);
    if (tile.to == LQ_INT4) return store_int4(job, token, &tile);
    job->runner.kernels->convert(
        &tile, &(lq_conversion){.formula = FORMULA_ENCODE, .block = {tile.rows, tile.cols}});
    return (lq_backlog){0};
}

void lq_flat_token(const lq_flat_job *job, int64_t token, uint8_t *slot, lq_backlog *backlog) {
    const int64_t matrix = flat_matrix_bytes(job->m, job->n);
    uint8_t *z = slot + 2 * matrix;
    if (backlog->values == z) z += matrix;
    transform(job, token, slot, z, backlog->count ? backlog : NULL);
    lq_flat_finish(job, backlog);
    *backlog = store(job, token, z);
}
