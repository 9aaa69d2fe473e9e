#include "dispatch/elementwise/blocks.h"

#include "codecs/scalar.h"

lq_status lq_check_block_size(const char *name, int64_t size, int64_t length, int64_t *resolved,
                              lq_error *error) {
    *resolved = size ? size : max_i64(length, 1);
    return lq_check_integer(name, size, 0, INT64_MAX, error);
}

lq_status lq_check_block_width(const char *name, int64_t size, const lq_arg *codes,
                               int64_t *resolved, lq_error *error) {
    LQ_TRY(lq_check_block_size(name, size, codes->cols, resolved, error));
    if (size % 2 == 0 || format_of(codes->type).bits != 4) return LQ_OK;
    return lq_fail(error, LQ_BAD_VALUE, "%s is %lld; it must be even for %s", name, (long long)size,
                   lq_type_name(codes->type));
}

lq_status lq_scale_shape(const lq_arg *x, lq_block block, const lq_arg *group_list, int64_t *shape,
                         lq_error *error) {
    const int64_t rows = x->shape[x->rank - 2];
    shape[0] = x->shape[0];
    shape[x->rank - 2] = divide_up(rows, block.height);
    shape[x->rank - 1] = divide_up(x->cols, block.width);
    if (group_list && group_list->rank &&
        __builtin_add_overflow(rows / block.height, group_list->cols, &shape[x->rank - 2]))
        return lq_fail(error, LQ_BAD_SHAPE,
                       "%s has %lld rows; with group_list, the rows of scale overflow", x->name,
                       (long long)rows);
    return LQ_OK;
}

lq_status lq_row_scale_shape(const lq_tensor *x, lq_type type, int64_t width, lq_tensor *scale,
                             lq_error *error) {
    lq_arg input;
    LQ_TRY(lq_check_pointer("scale", scale, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_ANY, 1, LQ_MAX_RANK, &input, error));
    *scale = lq_view(NULL, type, input.rank, input.shape);
    scale->shape[input.rank - 1] = divide_up(input.cols, width);
    return LQ_OK;
}

static lq_status check_sizes(const lq_arg *codes, lq_block sizes, lq_block *block,
                             lq_error *error) {
    LQ_TRY(lq_check_block_size("row_block_size", sizes.height, codes->shape[codes->rank - 2],
                               &block->height, error));
    return lq_check_block_width("col_block_size", sizes.width, codes, &block->width, error);
}

lq_status lq_block_scale_shape(const lq_tensor *x, const lq_tensor *group_list,
                               int64_t row_block_size, int64_t col_block_size, lq_tensor *scale,
                               lq_error *error) {
    lq_arg input, list = {0};
    lq_block block;
    int64_t shape[3];
    LQ_TRY(lq_check_pointer("scale", scale, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_ANY, 2, 3, &input, error));
    if (group_list)
        LQ_TRY(lq_check_tensor("group_list", group_list, TYPES_INDEX, 1, 1, &list, error));
    LQ_TRY(check_sizes(&input, (lq_block){row_block_size, col_block_size}, &block, error));
    LQ_TRY(lq_scale_shape(&input, block, &list, shape, error));
    *scale = lq_view(NULL, LQ_F32, input.rank, shape);
    return LQ_OK;
}

lq_status lq_check_blocks(lq_blocks *blocks, const lq_arg *codes, lq_block sizes,
                          const lq_tensor *group_list, lq_group_list_type group_list_type,
                          const lq_tensor *scale, unsigned scale_types, lq_error *error) {
    const lq_arg *x = &blocks->x;
    int64_t shape[3];
    LQ_TRY(check_sizes(codes, sizes, &blocks->block, error));
    LQ_TRY(lq_check_groups(group_list, group_list_type, x->shape[x->rank - 2], "x", &blocks->groups,
                           error));
    LQ_TRY(lq_scale_shape(x, blocks->block, &blocks->groups.list, shape, error));
    return lq_check_shaped("scale", scale, scale_types, x->rank, shape,
                           group_list ? "x, the block sizes and group_list"
                                      : "x and the block sizes",
                           &blocks->scale, error);
}

typedef struct {
    const lq_blocks *blocks;
    lq_tile_task *visit;
    const void *job;
} blocks_job;

/* Visits the blocks whose first row lies in the part. Its rows count through all the matrices. */
static void visit_tiles(void *job, lq_part part) {
    const blocks_job *whole = job;
    const lq_blocks *b = whole->blocks;
    lq_groups groups = b->groups;
    const int64_t height = b->block.height, scale_rows = b->scale.shape[b->scale.rank - 2];
    /* Matrices that end on block boundaries are as good as one. */
    if (!groups.list.rank && b->x.rank == 3 && groups.rows % height == 0)
        groups.rows = b->tile.rows;

    for (int64_t matrix = part.row / groups.rows; matrix * groups.rows < part.row + part.rows;
         matrix++) {
        const int64_t first = part.row - matrix * groups.rows, last = first + part.rows;
        for (int64_t g = 0, start = 0, end; g < groups.count && start < last; g++, start = end) {
            end = lq_group_end(&groups, g, start);
            if (end <= first || end == start) continue;
            const int64_t skipped = first > start ? divide_up(first - start, height) : 0;
            const int64_t count = divide_up(min_i64(end, last) - start, height) - skipped;
            if (count <= 0) continue;
            const int64_t row = start + skipped * height;
            const lq_tile tile = sub_tile(&b->tile, matrix * groups.rows + row,
                                          min_i64(end - row, count * height), part.col, part.cols);
            whole->visit(whole->job, &tile,
                         lq_grid_at(lq_grid_of(&b->scale),
                                    matrix * scale_rows + start / height + g + skipped,
                                    part.col / b->block.width));
        }
    }
}

void lq_run_blocks(const lq_blocks *blocks, lq_tile_task *run, lq_tile_task *split,
                   const void *job) {
    enum { WORTH_SPLITTING = 1 << 18 };
    const lq_tile *tile = &blocks->tile;
    lq_report_kernel(&blocks->runner, blocks->runner.kernels->name);
    if (!tile->rows) return;
    const int64_t count = blocks->scale.rows * blocks->scale.cols, threads = blocks->runner.threads;
    if (threads > 1 && count < 4 * threads && tile->rows * tile->cols / count >= WORTH_SPLITTING) {
        visit_tiles(&(blocks_job){blocks, split, job}, (lq_part){0, tile->rows, 0, tile->cols, 0});
        return;
    }
    /* Small groups cut the blocks short, so parts may then be lower than a block. */
    lq_block grain = blocks->block;
    if (threads > 1)
        grain.height = min_i64(grain.height, divide_up(blocks->groups.rows, blocks->groups.count));
    lq_run_parts(&blocks->runner, tile->rows, tile->cols, grain, visit_tiles,
                 &(blocks_job){blocks, run, job});
}
