#include "dispatch/elementwise/blocks.h"
#include "dispatch/elementwise/search.h"

typedef struct {
    const lq_kernels *kernels;
    lq_tile tile;
    lq_grid scale;
    float dst_type_max;
    const lq_search_plan *search;
} mx_job;

static void quantise_part(void *job, lq_part part) {
    const mx_job *mx = job;
    const lq_tile tile = sub_tile(&mx->tile, part.row, part.rows, part.col, part.cols);
    const lq_grid scale = lq_grid_at(mx->scale, part.row, part.col / MX_BLOCK);
    mx->kernels->mx_quant(&tile, mx->dst_type_max, scale);
    lq_run_search(mx->search, &tile, part.col, scale);
}

lq_status lq_mx_scale_shape(const lq_tensor *x, lq_tensor *scale, lq_error *error) {
    return lq_row_scale_shape(x, LQ_E8M0, MX_BLOCK, scale, error);
}

lq_status lq_mx_quant(const lq_context *context, const lq_tensor *x, const lq_tensor *y,
                      const lq_tensor *scale, const lq_mx_quant_options *options, lq_error *error) {
    lq_mx_quant_options o = LQ_MX_QUANT_DEFAULTS;
    lq_runner runner;
    lq_arg input, output, scales;
    lq_tensor wanted;
    lq_search_plan search;
    LQ_TRY(
        lq_read_struct("options", options, offsetof(lq_mx_quant_options, importance), &o, error));
    LQ_TRY(lq_resolve_context(context, &runner, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_FLOAT, 1, LQ_MAX_RANK, &input, error));
    LQ_TRY(lq_check_y(y, 1 << LQ_E2M1 | 1 << LQ_E4M3 | 1 << LQ_E5M2, &input, &output, error));
    const float largest = format_of(output.type).largest;
    LQ_TRY(lq_check_zero_or_within("dst_type_max", o.dst_type_max, largest, 2 * largest, error));
    LQ_TRY(lq_mx_scale_shape(x, &wanted, error));
    LQ_TRY(lq_check_shaped("scale", scale, 1 << LQ_E8M0, wanted.rank, wanted.shape, "x", &scales,
                           error));
    LQ_TRY(lq_check_search(o.search, o.importance, &output, LQ_E2M1, &runner, &search, error));
    LQ_TRY(lq_check_memory(
        2, (const lq_arg *[]){&output, &scales, &input, &search.importance, NULL}, error));
    LQ_TRY(lq_plan_search(SCHEME_MXFP4, MX_BLOCK, &search, error));

    mx_job job = {runner.kernels, lq_tile_of(&input, &output, ROUND_NEAREST), lq_grid_of(&scales),
                  o.dst_type_max, &search};
    lq_report_kernel(&runner, o.search ? search.kernels->name : runner.kernels->name);
    lq_run_parts(&runner, input.rows, input.cols, (lq_block){1, MX_BLOCK}, quantise_part, &job);
    return LQ_OK;
}
