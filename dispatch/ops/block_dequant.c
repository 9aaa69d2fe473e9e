#include "codecs/scalar.h"
#include "dispatch/elementwise/blocks.h"
#include "dispatch/elementwise/conversion.h"

typedef struct {
    lq_blocks blocks;
    float tensor_scale;
} dequant_job;

static lq_conversion conversion_of(const dequant_job *job, lq_grid scale) {
    const bool is_one = bits_of(job->tensor_scale) == power_of_two(0);
    return (lq_conversion){.formula = FORMULA_DECODE,
                           .block = job->blocks.block,
                           .scale = scale,
                           .tensor_scale = is_one ? NULL : &job->tensor_scale};
}

static void decode_tile(const void *job, const lq_tile *tile, lq_grid scale) {
    const dequant_job *dequant = job;
    const lq_conversion conversion = conversion_of(dequant, scale);
    dequant->blocks.runner.kernels->convert(tile, &conversion);
}

static void split_tile(const void *job, const lq_tile *tile, lq_grid scale) {
    const dequant_job *dequant = job;
    const lq_conversion conversion = conversion_of(dequant, scale);
    lq_run_conversion(&dequant->blocks.runner, *tile, &conversion, NO_PERIOD);
}

lq_status lq_block_dequant(const lq_context *context, const lq_tensor *x, const lq_tensor *scale,
                           const lq_tensor *group_list, const lq_tensor *y,
                           const lq_block_dequant_options *options, lq_error *error) {
    lq_block_dequant_options o = LQ_BLOCK_DEQUANT_DEFAULTS;
    dequant_job job;
    lq_blocks *b = &job.blocks;
    LQ_TRY(lq_read_struct("options", options, offsetof(lq_block_dequant_options, tensor_scale), &o,
                          error));
    LQ_TRY(lq_resolve_context(context, &b->runner, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_QUANTISED, 2, 3, &b->x, error));
    LQ_TRY(lq_check_y(y, TYPES_FLOAT, &b->x, &b->y, error));
    LQ_TRY(lq_check_finite("tensor_scale", o.tensor_scale, error));
    LQ_TRY(lq_check_blocks(b, &b->x, (lq_block){o.row_block_size, o.col_block_size}, group_list,
                           o.group_list_type, scale, TYPES_SCALE | 1 << LQ_E4M3, error));
    LQ_TRY(lq_check_memory(1, (const lq_arg *[]){&b->y, &b->x, &b->scale, &b->groups.list, NULL},
                           error));

    job.tensor_scale = o.tensor_scale;
    b->tile = lq_tile_of(&b->x, &b->y, ROUND_NEAREST);
    lq_run_blocks(b, decode_tile, split_tile, &job);
    return LQ_OK;
}
