#include <float.h>

#include "codecs/scalar.h"
#include "dispatch/elementwise/amax.h"
#include "dispatch/elementwise/blocks.h"
#include "dispatch/elementwise/search.h"
#include "dispatch/fp_mode.h"

float lq_nv_tensor_scale(float amax) {
    const fp_mode saved = enter_default_fp_mode();
    /* Volatile keeps the arithmetic between the two changes of mode. */
    const volatile float inside = amax;
    const float quotient = inside / (format_of(LQ_E2M1).largest * format_of(LQ_E4M3).largest);
    const volatile float g = quotient < LEAST_TENSOR_SCALE ? LEAST_TENSOR_SCALE : quotient;
    restore_fp_mode(&saved);
    return g;
}

lq_status lq_nv_scale_shape(const lq_tensor *x, lq_tensor *scale, lq_error *error) {
    return lq_row_scale_shape(x, LQ_E4M3, NV_BLOCK, scale, error);
}

typedef struct {
    const lq_search_kernels *kernels;
    lq_tile tile;
    lq_grid scale;
    float g;
    const lq_search_plan *search;
} nv_job;

static void quantise_part(void *job, lq_part part) {
    const nv_job *nv = job;
    const lq_tile tile = sub_tile(&nv->tile, part.row, part.rows, part.col, part.cols);
    const lq_grid scale = lq_grid_at(nv->scale, part.row, part.col / NV_BLOCK);
    nv->kernels->nv_quant(&tile, nv->g, scale, !nv->search->kernels);
    lq_run_search(nv->search, &tile, part.col, scale);
}

lq_status lq_nv_quant(const lq_context *context, const lq_tensor *x, const lq_tensor *y,
                      const lq_tensor *scale, const lq_tensor *tensor_scale,
                      const lq_nv_quant_options *options, lq_error *error) {
    lq_nv_quant_options o = LQ_NV_QUANT_DEFAULTS;
    lq_runner runner;
    lq_arg input, output, scales, g_output;
    lq_tensor wanted;
    lq_search_plan search;
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &runner, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_FLOAT, 1, LQ_MAX_RANK, &input, error));
    LQ_TRY(lq_check_y(y, 1 << LQ_E2M1, &input, &output, error));
    LQ_TRY(lq_check_zero_or_within("tensor_scale", o.tensor_scale, 0, FLT_MAX, error));
    LQ_TRY(lq_nv_scale_shape(x, &wanted, error));
    LQ_TRY(lq_check_shaped("scale", scale, 1 << LQ_E4M3, wanted.rank, wanted.shape, "x", &scales,
                           error));
    LQ_TRY(lq_check_number("tensor_scale", tensor_scale, &g_output, error));
    LQ_TRY(lq_check_search(o.search, o.importance, &output, LQ_E2M1, &runner, &search, error));
    LQ_TRY(lq_check_memory(
        3, (const lq_arg *[]){&output, &scales, &g_output, &input, &search.importance, NULL},
        error));
    LQ_TRY(lq_plan_search(SCHEME_NVFP4, NV_BLOCK, &search, error));

    const lq_tile tile = lq_tile_of(&input, &output, ROUND_NEAREST);
    const float g =
        is_zero(o.tensor_scale) ? lq_nv_tensor_scale(lq_find_amax(&runner, &tile)) : o.tensor_scale;
    memcpy(g_output.data, &g, sizeof g);
    search.search.tensor_scale = g;
    nv_job job = {best_tier(lq_search_tiers, runner.features), tile, lq_grid_of(&scales), g,
                  &search};
    lq_report_kernel(&runner, job.kernels->name);
    lq_run_parts(&runner, input.rows, input.cols, (lq_block){1, NV_BLOCK}, quantise_part, &job);
    return LQ_OK;
}
