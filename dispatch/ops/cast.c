#include "dispatch/elementwise/conversion.h"
#include "dispatch/elementwise/gguf.h"

lq_status lq_cast(const lq_context *context, const lq_tensor *x, const lq_tensor *y,
                  const lq_cast_options *options, lq_error *error) {
    lq_cast_options o = LQ_CAST_DEFAULTS;
    lq_runner runner;
    lq_arg input, output;
    lq_rounding rounding;
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &runner, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_SCALE | TYPES_QUANTISED | TYPES_GGUF, 1, LQ_MAX_RANK,
                           &input, error));
    const bool encodes = is_float(input.type);
    if (y && !encodes)
        LQ_TRY(lq_check_type("x is not float, and dst_type (the type of y)", y->type, TYPES_FLOAT,
                             error));
    LQ_TRY(lq_check_y(y, TYPES_FLOAT | TYPES_QUANTISED, &input, &output, error));
    LQ_TRY(lq_check_round_mode(o.round_mode, output.type, &rounding, error));
    LQ_TRY(lq_check_memory(1, (const lq_arg *[]){&output, &input, NULL}, error));

    if (is_gguf(input.type)) {
        lq_run_gguf_decoding(&runner, lq_tile_of(&input, &output, rounding));
        return LQ_OK;
    }
    if (rounding == ROUND_HYBRID && input.type == LQ_F16) rounding = ROUND_HYBRID_F16;
    if (rounding == ROUND_HYBRID && input.type == LQ_BF16) rounding = ROUND_HYBRID_BF16;
    const lq_conversion conversion = {.formula = encodes ? FORMULA_ENCODE : FORMULA_DECODE,
                                      .block = WHOLE_TENSOR,
                                      .overflow = !o.saturate};
    lq_run_conversion(&runner, lq_tile_of(&input, &output, rounding), &conversion, NO_PERIOD);
    return LQ_OK;
}

lq_status lq_cast_array(const void *x, lq_type x_type, void *y, lq_type y_type, int64_t count,
                        lq_error *error) {
    const lq_tensor input = lq_vector(x, x_type, count), output = lq_vector(y, y_type, count);
    return lq_cast(NULL, &input, &output, NULL, error);
}
