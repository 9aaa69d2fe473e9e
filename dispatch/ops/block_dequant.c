#include "dispatch/blocks.h"
#include "dispatch/conversion.h"

static void decode_tile(const void *job, const lq_tile *tile, lq_grid scale) {
    const lq_blocks *b = job;
    b->runner.kernels->convert(
        tile, &(lq_conversion){.formula = FORMULA_DECODE, .block = b->block, .scale = scale});
}

static void split_tile(const void *job, const lq_tile *tile, lq_grid scale) {
    const lq_blocks *b = job;
    lq_run_conversion(
        &b->runner, *tile,
        &(lq_conversion){.formula = FORMULA_DECODE, .block = b->block, .scale = scale}, NO_PERIOD);
}

lq_status lq_block_dequant(const lq_context *context, const lq_tensor *x, const lq_tensor *scale,
                           const lq_tensor *group_list, const lq_tensor *y,
                           const lq_block_dequant_options *options, lq_error *error) {
    lq_block_dequant_options o = LQ_BLOCK_DEQUANT_DEFAULTS;
    lq_blocks b;
    LQ_TRY(lq_read_struct("options", options, offsetof(lq_block_dequant_options, tensor_scale), &o,
                          error));
    LQ_TRY(lq_resolve_context(context, &b.runner, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_QUANTISED, 2, 3, &b.x, error));
    LQ_TRY(lq_check_y(y, TYPES_FLOAT, &b.x, &b.y, error));
    LQ_TRY(lq_check_blocks(&b, &b.x, (lq_block){o.row_block_size, o.col_block_size}, group_list,
                           o.group_list_type, scale, TYPES_SCALE, error));
    LQ_TRY(
        lq_check_memory(1, (const lq_arg *[]){&b.y, &b.x, &b.scale, &b.groups.list, NULL}, error));

    b.tile = lq_tile_of(&b.x, &b.y, ROUND_NEAREST);
    lq_run_blocks(&b, decode_tile, split_tile, &b);
    return LQ_OK;
}
