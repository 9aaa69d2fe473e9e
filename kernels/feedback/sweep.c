/* The sweep. For each block, one product adds the errors of all earlier blocks to its targets. The
 * block is then swept once for each candidate scale, and once more for the best. */
#include "kernels/feedback/columns.h"

enum {
    SUB_FACTORS = 16,            /* Q4_K's 8 sub-scales and 8 sub-minimums, or Q6_K's sub-scales */
    K_FACTORS = SUB_FACTORS + 2, /* those, and then d and dmin */
    TARGETS_AT_ONCE = VECTOR_REGISTERS / 2 / VECTORS
};

typedef struct {
    const lq_feedback *job;
    column *values;  /* x, by column. A block's become its codes once it is swept. */
    column *errors;  /* x less its decoded codes, by place in the order */
    column *factors; /* each block's scale, or K_FACTORS for each 256 columns */
    column *targets; /* of the block, by place in it */
    column *trials;  /* its errors under the candidates that are being tried */
} sweep_state;

INLINE int64_t column_at(const lq_feedback *job, int64_t place) {
    int32_t col;
    if (!job->order) return place;
    memcpy(&col, job->order + bytes_of(LQ_INT32, place), sizeof col);
    return col;
}

INLINE vf factor_at(const lq_feedback *job, int64_t row, int64_t col) {
    return f32_load_splat(job->factor.data + row * job->factor.stride + bytes_of(LQ_F32, col));
}

/* Fills the targets of the block that starts at place `first`. */
static void aim_block(const sweep_state *s, int64_t first) {
    const lq_feedback job = *s->job;
    for (int64_t at = 0; at < job.width; at += TARGETS_AT_ONCE) {
        column sums[TARGETS_AT_ONCE];
        UNROLLED_FOR (int i = 0; i < TARGETS_AT_ONCE; i++)
            sums[i] = s->values[column_at(&job, first + at + i)];
        for (int64_t k = 0; k < first; k++) {
            const column error = s->errors[k];
            UNROLLED_FOR (int i = 0; i < TARGETS_AT_ONCE; i++) {
                const vf factor = factor_at(&job, first + at + i, k);
                UNROLLED_FOR (int v = 0; v < VECTORS; v++)
                    sums[i].v[v] = f32_fma(error.v[v], factor, sums[i].v[v]);
            }
        }
        UNROLLED_FOR (int i = 0; i < TARGETS_AT_ONCE; i++) s->targets[at + i] = sums[i];
    }
}

/* Sweeps the block on `count` grids side by side, and gives each one's loss. A single grid is the one
 * that was chosen, and its codes and errors are kept. */
INLINE void sweep_block(scheme kind, const sweep_state *s, int64_t first, int count,
                        grid grids[][VECTORS], column *losses) {
    const lq_feedback job = *s->job;
    column *errors = count == 1 ? s->errors + first : s->trials;
    UNROLLED_FOR (int c = 0; c < count; c++) losses[c] = (column){0};
    for (int64_t j = 0; j < job.width; j++) {
        column targets[CANDIDATES_AT_ONCE], *value = &s->values[column_at(&job, first + j)];
        UNROLLED_FOR (int c = 0; c < count; c++) targets[c] = s->targets[j];
        for (int64_t k = 0; k < j; k++) {
            const vf factor = factor_at(&job, first + j, first + k);
            UNROLLED_FOR (int i = 0; i < count * VECTORS; i++) {
                const int c = i / VECTORS, v = i % VECTORS;
                targets[c].v[v] = f32_fma(errors[k * count + c].v[v], factor, targets[c].v[v]);
            }
        }
        const vf weight = factor_at(&job, first + j, first + j);
        UNROLLED_FOR (int i = 0; i < count * VECTORS; i++) {
            const int c = i / VECTORS, v = i % VECTORS;
            const vf code = nearest_code(kind, &grids[c][v], targets[c].v[v]);
            const vf decoded = value_of_code(kind, &grids[c][v], code),
                     miss = targets[c].v[v] - decoded;
            losses[c].v[v] = f32_fma(weight * miss, miss, losses[c].v[v]);
            errors[j * count + c].v[v] = value->v[v] - decoded;
            if (count == 1) value->v[v] = code;
        }
    }
}

INLINE block_range range_of(const column *values, int64_t count, int v) {
    block_range r = {0};
    for (int64_t i = 0; i < count; i++) {
        const vf value = values[i].v[v];
        r.least = select_floats((vi)(value < r.least), value, r.least);
        r.most = select_floats((vi)(value > r.most), value, r.most);
    }
    return r;
}

/* A K-quant's sub-blocks may be swept far apart, so their d and dmin come from x itself. They leave a
 * little room for the targets to grow. */
static void choose_k_factors(lq_type type, const column *values, column *factors) {
    for (int v = 0; v < VECTORS; v++) {
        vi widest = vi_zero(), lowest = vi_zero(), highest = vi_zero();
        for (int64_t col = 0; col < K_BLOCK; col += 32) {
            const block_range r = range_of(values + col, 32, v);
            widest = i32_max(widest, magnitude_of((r.most - r.least) / 15));
            lowest = i32_max(lowest, magnitude_of(r.least));
            highest = i32_max(highest, magnitude_of(r.most));
        }
        if (type == LQ_Q4_K)
            factors[0].v[v] = nearest_f16((vf)widest * 1.03F / 63);
        else
            factors[0].v[v] = nearest_f16((vf)i32_max(lowest, highest) / 31 * 1.03F / 127);
        factors[1].v[v] = nearest_f16((vf)lowest * 1.03F / 63);
    }
}

INLINE void keep_where(vi is_better, const grid *better, grid *best) {
    best->step = select_floats(is_better, better->step, best->step);
    best->minimum = select_floats(is_better, better->minimum, best->minimum);
    best->reciprocal = select_floats(is_better, better->reciprocal, best->reciprocal);
    best->stored = select_floats(is_better, better->stored, best->stored);
    best->stored_minimum = select_floats(is_better, better->stored_minimum, best->stored_minimum);
}

INLINE void quantise_block(scheme kind, const sweep_state *s, int64_t first) {
    const int64_t block = column_at(s->job, first) / s->job->width;
    const int sub_blocks = kind == Q4_K ? SUB_FACTORS / 2 : SUB_FACTORS;
    column *k_factors = s->factors + block / sub_blocks * K_FACTORS;
    block_range ranges[VECTORS];
    grid grids[CANDIDATES_AT_ONCE][VECTORS], best[1][VECTORS];
    column losses[CANDIDATES_AT_ONCE], least_loss;
    for (int v = 0; v < VECTORS; v++) {
        ranges[v] = range_of(s->targets, s->job->width, v);
        if (is_k_quant(kind)) {
            ranges[v].d = k_factors[SUB_FACTORS].v[v];
            ranges[v].dmin = k_factors[SUB_FACTORS + 1].v[v];
        }
        best[0][v] = candidate(kind, 0, &ranges[v], s->job);
        least_loss.v[v] = (vf)i32_splat(F32_INFINITY);
    }
    for (int index = 0; index < candidate_count(kind); index += CANDIDATES_AT_ONCE) {
        for (int i = 0; i < CANDIDATES_AT_ONCE * VECTORS; i++)
            grids[i / VECTORS][i % VECTORS] =
                candidate(kind, index + i / VECTORS, &ranges[i % VECTORS], s->job);
        sweep_block(kind, s, first, CANDIDATES_AT_ONCE, grids, losses);
        for (int i = 0; i < CANDIDATES_AT_ONCE * VECTORS; i++) {
            const int c = i / VECTORS, v = i % VECTORS;
            const vi is_better = (vi)(losses[c].v[v] < least_loss.v[v]);
            keep_where(is_better, &grids[c][v], &best[0][v]);
            least_loss.v[v] = select_floats(is_better, losses[c].v[v], least_loss.v[v]);
        }
    }
    sweep_block(kind, s, first, 1, best, losses);
    for (int v = 0; v < VECTORS; v++) {
        (is_k_quant(kind) ? k_factors + block % sub_blocks : s->factors + block)->v[v] =
            best[0][v].stored;
        if (kind == Q4_K)
            k_factors[sub_blocks + block % sub_blocks].v[v] = best[0][v].stored_minimum;
    }
}

static void quantise_with_row_scales(const sweep_state *s, int64_t first_row, int64_t first) {
    const lq_feedback *job = s->job;
    grid given[1][VECTORS] = {0};
    column loss;
    for (int v = 0; v < VECTORS; v++) {
        for (int64_t i = 0; i < LANES; i++) {
            const int64_t row = min_i64(first_row + v * LANES + i, job->tile.rows - 1);
            given[0][v].step[i] = f32_load_splat(job->scale.data + row * job->scale.stride)[0];
        }
        given[0][v].reciprocal = reciprocal_or_zero(given[0][v].step);
    }
    sweep_block(INT4, s, first, 1, given, &loss);
}

static void store_results(const sweep_state *s, int64_t first, int v) {
    const lq_feedback *job = s->job;
    const lq_tile *tile = &job->tile;
    const int64_t rows = min_i64(LANES, tile->rows - first);
    lq_grid codes = {tile->y + first * tile->y_stride, tile->y_stride, tile->to};
    if (!has_sub_factors(tile->to)) {
        store_rows_as(s->values, v, tile->cols, rows, codes);
        if (!job->keeps_scales)
            store_rows_as(s->factors, v, tile->cols / job->width, rows,
                          lq_grid_at(job->scale, first, 0));
        return;
    }
    for (int64_t i = 0; i < tile->cols / K_BLOCK; i++) {
        const column *values = s->values + i * K_BLOCK, *subs = s->factors + i * K_FACTORS;
        if (tile->to == LQ_Q4_K)
            store_k_block(LQ_Q4_K, values, subs, subs + SUB_FACTORS, v, rows, codes);
        else
            store_k_block(LQ_Q6_K, values, subs, subs + SUB_FACTORS, v, rows, codes);
        codes.data += stored_bytes(tile->to, K_BLOCK);
    }
}

static void sweep(const lq_feedback *job, int64_t first, void *room) {
    const int64_t cols = job->tile.cols;
    const lq_type type = job->tile.to;
    sweep_state s = {.job = job, .values = room};
    s.errors = s.values + cols;
    s.factors = s.errors + cols;
    s.targets = s.factors + 2 * (cols / FEEDBACK_LEAST_WIDTH);
    s.trials = s.targets + FEEDBACK_MOST_WIDTH;

    load_columns(&job->tile, first, s.values);
    for (int64_t i = 0; has_sub_factors(type) && i < cols / K_BLOCK; i++)
        choose_k_factors(type, s.values + i * K_BLOCK, s.factors + i * K_FACTORS + SUB_FACTORS);
    for (int64_t place = 0; place < cols; place += job->width) {
        aim_block(&s, place);
        if (job->keeps_scales)
            quantise_with_row_scales(&s, first, place);
        else if (type == LQ_Q4_K)
            quantise_block(Q4_K, &s, place);
        else if (type == LQ_Q6_K)
            quantise_block(Q6_K, &s, place);
        else if (type == LQ_INT4)
            quantise_block(INT4, &s, place);
        else if (job->scale.type == LQ_E4M3)
            quantise_block(NVFP4, &s, place);
        else
            quantise_block(MXFP4, &s, place);
    }
    for (int v = 0; v < VECTORS && first + (int64_t)v * LANES < job->tile.rows; v++)
        store_results(&s, first + (int64_t)v * LANES, v);
}

const lq_feedback_kernel LQ_DESCRIPTORS = {"feedback_" LQ_TIER, ROWS, sweep};
