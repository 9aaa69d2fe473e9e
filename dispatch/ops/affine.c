/* lq_quant and its inverse, lq_anti_quant, which share their scale and offset. */
#include "dispatch/elementwise/conversion.h"

static lq_status run_affine(const lq_runner *runner, const lq_arg *x, const lq_tensor *scale,
                            const lq_tensor *offset, const lq_arg *y, lq_rounding rounding,
                            lq_conversion conversion, lq_error *error) {
    lq_arg scales, offsets = {0};
    int64_t period;
    LQ_TRY(lq_check_tensor("scale", scale, 1 << LQ_F32 | 1 << LQ_BF16, 1, LQ_MAX_RANK, &scales,
                           error));
    LQ_TRY(lq_check_broadcast(&scales, x, &conversion.block, &period, error));
    LQ_TRY(lq_check_same_type("offset", offset, &scales, error));
    if (offset)
        LQ_TRY(lq_check_shaped("offset", offset, TYPES_ANY, scales.rank, scales.shape, "scale",
                               &offsets, error));
    LQ_TRY(lq_check_memory(1, (const lq_arg *[]){y, x, &scales, &offsets, NULL}, error));

    conversion.scale = lq_broadcast_grid(&scales);
    conversion.offset = lq_broadcast_grid(&offsets);
    lq_run_conversion(runner, lq_tile_of(x, y, rounding), &conversion, period);
    return LQ_OK;
}

lq_status lq_quant(const lq_context *context, const lq_tensor *x, const lq_tensor *scale,
                   const lq_tensor *offset, const lq_tensor *y, const lq_quant_options *options,
                   lq_error *error) {
    lq_quant_options o = LQ_QUANT_DEFAULTS;
    lq_runner runner;
    lq_arg input, output;
    lq_rounding rounding;
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &runner, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_FLOAT, 1, LQ_MAX_RANK, &input, error));
    LQ_TRY(lq_check_y(y, TYPES_FLOAT8 | TYPES_INTEGER, &input, &output, error));
    LQ_TRY(lq_check_round_mode(o.round_mode, output.type, &rounding, error));
    const lq_conversion conversion = {
        .formula = FORMULA_ENCODE, .square_scale = o.sqrt_mode, .invert_scale = true};
    return run_affine(&runner, &input, scale, offset, &output, rounding, conversion, error);
}

lq_status lq_anti_quant(const lq_context *context, const lq_tensor *x, const lq_tensor *scale,
                        const lq_tensor *offset, const lq_tensor *y,
                        const lq_anti_quant_options *options, lq_error *error) {
    lq_anti_quant_options o = LQ_ANTI_QUANT_DEFAULTS;
    lq_runner runner;
    lq_arg input, output;
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &runner, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_FLOAT8 | TYPES_INTEGER, 1, LQ_MAX_RANK, &input, error));
    LQ_TRY(lq_check_y(y, TYPES_FLOAT, &input, &output, error));
    if (!is_integer(input.type)) {
        if (o.sqrt_mode)
            return lq_fail(error, LQ_BAD_VALUE,
                           "sqrt_mode is true, but x is %s; it must be false for an 8-bit float",
                           lq_type_name(input.type));
        if (scale && scale->type == LQ_BF16)
            return lq_fail(
                error, LQ_BAD_TYPE,
                "the type of scale is bf16, but x is %s; it must be f32 for an 8-bit float",
                lq_type_name(input.type));
    }
    const lq_conversion conversion = {.formula = FORMULA_DECODE, .square_scale = o.sqrt_mode};
    return run_affine(&runner, &input, scale, offset, &output, ROUND_NEAREST, conversion, error);
}
