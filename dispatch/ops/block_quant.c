#include <float.h>

#include "codecs/scalar.h"
#include "dispatch/elementwise/amax.h"
#include "dispatch/elementwise/blocks.h"
#include "dispatch/elementwise/search.h"

typedef struct {
    lq_blocks blocks;
    lq_scale_rule rule;
    lq_search_plan search;
} quant_job;

static void quantise_tile(const void *job, const lq_tile *tile, lq_grid scale) {
    const quant_job *quant = job;
    quant->blocks.runner.kernels->block_quant(tile, quant->blocks.block, &quant->rule, scale);
}

/* One block that is shared among threads, in two rounds: its amax, and then its codes. */
typedef struct {
    const quant_job *quant;
    lq_tile tile;
    lq_grid scale;
    float amax;
} shared_block;

static void quantise_part(void *job, lq_part part) {
    const shared_block *block = job;
    const lq_tile tile = sub_tile(&block->tile, part.row, part.rows, part.col, part.cols);
    lq_scale_rule rule = block->quant->rule;
    rule.amax = &block->amax;
    uint8_t same_scale[sizeof(float)];
    const lq_grid scale = part.index ? (lq_grid){same_scale, 0, LQ_F32} : block->scale;
    block->quant->blocks.runner.kernels->block_quant(&tile, (lq_block){part.rows, part.cols}, &rule,
                                                     scale);
}

static void split_tile(const void *job, const lq_tile *tile, lq_grid scale) {
    const quant_job *quant = job;
    const lq_runner *runner = &quant->blocks.runner;
    const lq_block size = quant->blocks.block, anywhere = {1, 1};
    for (int64_t row = 0, rows; row < tile->rows; row += rows) {
        rows = min_i64(size.height, tile->rows - row);
        for (int64_t col = 0, cols; col < tile->cols; col += cols) {
            cols = min_i64(size.width, tile->cols - col);
            const lq_tile whole = sub_tile(tile, row, rows, col, cols);
            shared_block block = {quant, whole,
                                  lq_grid_at(scale, row / size.height, col / size.width),
                                  lq_find_amax(runner, &whole)};
            lq_run_parts(runner, rows, cols, anywhere, quantise_part, &block);
        }
    }
}

static void search_tile(const void *job, const lq_tile *tile, lq_grid scale) {
    const quant_job *quant = job;
    const lq_arg *x = &quant->blocks.x;
    const int64_t bytes_into_row = (tile->x - x->data) % x->stride;
    const int64_t col = bytes_into_row * 8 / format_of(x->type).bits;
    lq_run_search(&quant->search, tile, col, scale);
}

/* A tile's search, in parts of whole blocks. */
typedef struct {
    const quant_job *quant;
    const lq_tile *tile;
    lq_grid scale;
} shared_search;

static void search_part(void *job, lq_part part) {
    const shared_search *shared = job;
    const lq_tile tile = sub_tile(shared->tile, part.row, part.rows, part.col, part.cols);
    search_tile(shared->quant, &tile,
                lq_grid_at(shared->scale, part.row, part.col / shared->quant->blocks.block.width));
}

/* Threads can't share a block's search, as the order of its sums is fixed. */
static void split_search(const void *job, const lq_tile *tile, lq_grid scale) {
    const quant_job *quant = job;
    lq_run_parts(&quant->blocks.runner, tile->rows, tile->cols, quant->blocks.block, search_part,
                 &(shared_search){quant, tile, scale});
}

/* Each group is given a spare row of scales, in case it starts inside a block. */
static void fill_unused_scales(const lq_blocks *b) {
    static const float one = 1;
    if (!b->groups.list.rank || !b->scale.rows) return;
    const int64_t height = b->block.height, scale_rows = b->scale.shape[b->scale.rank - 2];
    for (int64_t first = 0; first < b->scale.rows; first += scale_rows) {
        for (int64_t g = 0, start = 0, end; g < b->groups.count; g++, start = end) {
            end = lq_group_end(&b->groups, g, start);
            const int64_t unused = start / height + g + divide_up(end - start, height);
            if (unused > end / height + g) continue;
            uint8_t *row = b->scale.data + (first + unused) * b->scale.stride;
            for (int64_t i = 0; i < b->scale.row_bytes; i += sizeof one)
                memcpy(row + i, &one, sizeof one);
        }
    }
}

lq_status lq_block_quant(const lq_context *context, const lq_tensor *x, const lq_tensor *group_list,
                         const lq_tensor *y, const lq_tensor *scale,
                         const lq_block_quant_options *options, lq_error *error) {
    lq_block_quant_options o = LQ_BLOCK_QUANT_DEFAULTS;
    quant_job job;
    lq_blocks *b = &job.blocks;
    lq_rounding rounding;
    LQ_TRY(lq_read_struct("options", options, offsetof(lq_block_quant_options, importance), &o,
                          error));
    LQ_TRY(lq_resolve_context(context, &b->runner, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_FLOAT, 2, 3, &b->x, error));
    LQ_TRY(lq_check_y(y, TYPES_FLOAT8 | TYPES_INTEGER, &b->x, &b->y, error));
    LQ_TRY(lq_check_round_mode(o.round_mode, b->y.type, &rounding, error));
    LQ_TRY(lq_check_zero_or_within("min_scale", o.min_scale, 0, FLT_MAX, error));
    LQ_TRY(lq_check_zero_or_within("scale_floor", o.scale_floor, 0, FLT_MAX, error));
    LQ_TRY(lq_check_zero_or_within("dst_type_max", o.dst_type_max, 0, format_of(LQ_HIF8).largest,
                                   error));
    LQ_TRY(lq_check_blocks(b, &b->y, (lq_block){o.row_block_size, o.col_block_size}, group_list,
                           o.group_list_type, scale, 1 << LQ_F32, error));
    LQ_TRY(lq_check_search(o.search, o.importance, &b->y, LQ_INT4, &b->runner, &job.search, error));
    if (o.search && b->block.height != 1)
        return lq_fail(error, LQ_BAD_VALUE,
                       "search is true, but row_block_size is %lld; it must be 1",
                       (long long)o.row_block_size);
    LQ_TRY(lq_check_memory(
        2,
        (const lq_arg *[]){&b->y, &b->scale, &b->x, &b->groups.list, &job.search.importance, NULL},
        error));

    const bool has_own_largest = b->y.type == LQ_HIF8 && !is_zero(o.dst_type_max);
    job.rule = (lq_scale_rule){has_own_largest ? o.dst_type_max : format_of(b->y.type).largest,
                               o.scale_floor, o.min_scale, o.pow2_scale, NULL};
    LQ_TRY(lq_plan_search(SCHEME_INT4, min_i64(b->block.width, b->x.cols), &job.search, error));
    b->tile = lq_tile_of(&b->x, &b->y, rounding);
    fill_unused_scales(b);
    lq_run_blocks(b, quantise_tile, split_tile, &job);
    if (!o.search) return LQ_OK;
    job.search.search.rule = job.rule;
    lq_run_blocks(b, search_tile, split_search, &job);
    lq_report_kernel(&b->runner, job.search.kernels->name);
    return LQ_OK;
}
