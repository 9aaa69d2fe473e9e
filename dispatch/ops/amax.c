#include "dispatch/elementwise/amax.h"

#include <string.h>

#include "dispatch/check.h"

lq_status lq_amax(const lq_context *context, const lq_tensor *x, const lq_tensor *amax,
                  lq_error *error) {
    lq_runner runner;
    lq_arg input, output;
    LQ_TRY(lq_resolve_context(context, &runner, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_FLOAT, 1, LQ_MAX_RANK, &input, error));
    LQ_TRY(lq_check_number("amax", amax, &output, error));
    LQ_TRY(lq_check_memory(1, (const lq_arg *[]){&output, &input, NULL}, error));
    lq_report_kernel(&runner, runner.kernels->name);
    const lq_tile tile = lq_tile_of(&input, &input, ROUND_NEAREST);
    const float found = lq_find_amax(&runner, &tile);
    memcpy(output.data, &found, sizeof found);
    return LQ_OK;
}
