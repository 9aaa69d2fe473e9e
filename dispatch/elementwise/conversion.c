#include "dispatch/elementwise/conversion.h"

#include "codecs/scalar.h"

typedef struct {
    const lq_kernels *kernels;
    lq_tile tile;
    const lq_conversion *conversion;
    int64_t period;
} conversion_job;

static void convert_part(void *job, lq_part part) {
    const conversion_job *whole = job;
    lq_conversion conversion = *whole->conversion;
    const int64_t end = part.row + part.rows, block_col = part.col / conversion.block.width;
    for (int64_t row = part.row, rows; row < end; row += rows) {
        const int64_t phase = row % whole->period, block_row = phase / conversion.block.height;
        rows = min_i64(end - row, whole->period - phase);
        conversion.scale = lq_grid_at(whole->conversion->scale, block_row, block_col);
        conversion.offset = lq_grid_at(whole->conversion->offset, block_row, block_col);
        const lq_tile tile = sub_tile(&whole->tile, row, rows, part.col, part.cols);
        whole->kernels->convert(&tile, &conversion);
    }
}

void lq_run_conversion(const lq_runner *runner, lq_tile tile, const lq_conversion *conversion,
                       int64_t period) {
    lq_report_kernel(runner, runner->kernels->name);
    /* A block that spans an axis can be cut anywhere along it. */
    const lq_block block = conversion->block;
    const lq_block grain = {block.height >= tile.rows ? 1 : block.height,
                            block.width >= tile.cols ? 1 : block.width};
    conversion_job job = {runner->kernels, tile, conversion,
                          period == NO_PERIOD ? tile.rows : period};
    lq_run_parts(runner, tile.rows, tile.cols, grain, convert_part, &job);
}

lq_status lq_check_broadcast(const lq_arg *factors, const lq_arg *x, lq_block *block,
                             int64_t *period, lq_error *error) {
    int long_axes = 0;
    int64_t length = 1;
    for (int i = 0; i < factors->rank; i++) {
        long_axes += factors->shape[i] != 1;
        if (factors->shape[i] != 1) length = factors->shape[i];
    }
    const bool is_vector = factors->rank == 1;
    *block = WHOLE_TENSOR;
    *period = NO_PERIOD;
    if (long_axes <= 1 && (is_vector || factors->rank == x->rank)) {
        if (length == 1) return LQ_OK;
        if (length == x->cols && factors->cols == length) {
            block->width = 1;
            return LQ_OK;
        }
        if (x->rank > 1 && length == x->shape[x->rank - 2] &&
            (is_vector || factors->shape[x->rank - 2] == length)) {
            block->height = 1;
            *period = length;
            return LQ_OK;
        }
    }
    return lq_fail(
        error, LQ_BAD_SHAPE,
        "%s has shape %s, but x has %s; it must hold one value, or follow one of x's last two axes",
        factors->name, lq_format_shape(factors->rank, factors->shape).text,
        lq_format_shape(x->rank, x->shape).text);
}

lq_grid lq_broadcast_grid(const lq_arg *factors) {
    lq_grid grid = lq_grid_of(factors);
    if (factors->rank == 1) grid.stride = factor_bytes(grid); /* it may be read as a column */
    return grid;
}
