/* AMCT's four simulation operators. */
#include "codecs/scalar.h"
#include "dispatch/elementwise/conversion.h"

enum { TYPES_SIMULATED = 1 << LQ_F16 | 1 << LQ_F32 | 1 << LQ_F64, LARGEST_SHIFT = 16 };

/* Checks an x and a y of the same simulated type. */
static lq_status check_pair(const lq_tensor *x, const lq_tensor *y, lq_arg *input, lq_arg *output,
                            lq_error *error) {
    LQ_TRY(lq_check_tensor("x", x, TYPES_SIMULATED, 1, LQ_MAX_RANK, input, error));
    LQ_TRY(lq_check_same_type("y", y, input, error));
    return lq_check_shaped("y", y, TYPES_ANY, input->rank, input->shape, "x", output, error);
}

static lq_status run_with_scalars(const lq_runner *runner, const lq_tensor *x, float scale,
                                  float offset, const lq_tensor *y, lq_conversion conversion,
                                  lq_error *error) {
    lq_arg input, output;
    LQ_TRY(check_pair(x, y, &input, &output, error));
    LQ_TRY(lq_check_finite("scale", scale, error));
    LQ_TRY(lq_check_finite("offset", offset, error));
    LQ_TRY(lq_check_memory(1, (const lq_arg *[]){&output, &input, NULL}, error));

    conversion.block = WHOLE_TENSOR;
    conversion.scale = lq_single_factor(&scale);
    if (conversion.formula == FORMULA_AMCT_QUANT) conversion.offset = lq_single_factor(&offset);
    lq_run_conversion(runner, lq_tile_of(&input, &output, ROUND_NEAREST), &conversion, NO_PERIOD);
    return LQ_OK;
}

lq_status lq_amct_quant(const lq_context *context, const lq_tensor *x, float scale, float offset,
                        const lq_tensor *y, const lq_amct_quant_options *options, lq_error *error) {
    lq_amct_quant_options o = LQ_AMCT_QUANT_DEFAULTS;
    lq_runner runner;
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &runner, error));
    LQ_TRY(lq_check_type("dst_type", o.dst_type, TYPES_INTEGER, error));
    LQ_TRY(lq_check_integer("quant_bits", o.quant_bits, 2, 16, error));
    const int bits = o.dst_type == LQ_INT4 ? 4 : o.quant_bits;
    return run_with_scalars(
        &runner, x, scale, offset, y,
        (lq_conversion){.formula = FORMULA_AMCT_QUANT, .constant = 1 << (bits - 1)}, error);
}

lq_status lq_amct_anti_quant(const lq_context *context, const lq_tensor *x, float scale,
                             float offset, const lq_tensor *y, lq_error *error) {
    lq_runner runner;
    LQ_TRY(lq_resolve_context(context, &runner, error));
    return run_with_scalars(&runner, x, scale, offset, y,
                            (lq_conversion){.formula = FORMULA_ENCODE}, error);
}

lq_status lq_amct_weight_quant(const lq_context *context, const lq_tensor *x,
                               const lq_tensor *offset_w, const lq_tensor *y,
                               const lq_amct_weight_quant_options *options, lq_error *error) {
    lq_amct_weight_quant_options o = LQ_AMCT_WEIGHT_QUANT_DEFAULTS;
    lq_runner runner;
    lq_arg input, offsets, output;
    lq_conversion conversion = {.formula = FORMULA_DECODE, .negate_offset = true};
    int64_t period;
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &runner, error));
    LQ_TRY(lq_check_type("dst_type", o.dst_type, TYPES_INTEGER, error));
    LQ_TRY(lq_check_tensor("x", x, 1 << LQ_INT8, 1, LQ_MAX_RANK, &input, error));
    LQ_TRY(lq_check_tensor("offset_w", offset_w, 1 << LQ_INT8, 1, LQ_MAX_RANK, &offsets, error));
    LQ_TRY(lq_check_broadcast(&offsets, &input, &conversion.block, &period, error));
    if (y) LQ_TRY(lq_check_type("out_type (the type of y)", y->type, TYPES_SIMULATED, error));
    LQ_TRY(lq_check_y(y, TYPES_SIMULATED, &input, &output, error));
    LQ_TRY(lq_check_memory(1, (const lq_arg *[]){&output, &input, &offsets, NULL}, error));

    conversion.offset = lq_broadcast_grid(&offsets);
    lq_run_conversion(&runner, lq_tile_of(&input, &output, ROUND_NEAREST), &conversion, period);
    return LQ_OK;
}

uint64_t lq_amct_deq_scale(float scale, uint8_t shift) {
    return (uint64_t)shift << 32 | bits_of(scale);
}

static lq_status check_words(const lq_arg *words, int64_t channels, lq_error *error) {
    if (words->cols != 1 && words->cols != channels)
        return lq_fail(
            error, LQ_BAD_SHAPE,
            "deq_scale has %lld words, but x has %lld channels; it must have one, or one for each",
            (long long)words->cols, (long long)channels);
    for (int64_t i = 0; i < words->cols; i++) {
        uint64_t word;
        memcpy(&word, words->data + i * (int64_t)sizeof word, sizeof word);
        const int shift = (uint8_t)(word >> 32);
        if (shift > LARGEST_SHIFT)
            return lq_fail(error, LQ_BAD_VALUE,
                           "deq_scale[%lld] has a shift of %d; it must be at most %d", (long long)i,
                           shift, LARGEST_SHIFT);
    }
    return LQ_OK;
}

lq_status lq_amct_dequant(const lq_context *context, const lq_tensor *x, const lq_tensor *deq_scale,
                          const lq_tensor *y, const lq_amct_dequant_options *options,
                          lq_error *error) {
    lq_amct_dequant_options o = LQ_AMCT_DEQUANT_DEFAULTS;
    lq_runner runner;
    lq_arg input, words, output;
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &runner, error));
    LQ_TRY(lq_check_integer("data_format", o.data_format, LQ_NHWC, LQ_NCHW, error));
    LQ_TRY(lq_check_integer("ksize[0]", o.ksize[0], 1, INT64_MAX, error));
    LQ_TRY(lq_check_integer("ksize[1]", o.ksize[1], 1, INT64_MAX / o.ksize[0], error));
    LQ_TRY(check_pair(x, y, &input, &output, error));
    const int axis = o.data_format == LQ_NCHW ? 1 : input.rank - 1;
    if (axis == input.rank)
        return lq_fail(error, LQ_BAD_SHAPE, "x has rank 1, but data_format NCHW needs 2 or more");
    LQ_TRY(lq_check_tensor("deq_scale", deq_scale, 1 << LQ_UINT64, 1, 1, &words, error));
    LQ_TRY(lq_check_memory(1, (const lq_arg *[]){&output, &input, &words, NULL}, error));
    LQ_TRY(check_words(&words, input.shape[axis], error));
    lq_report_kernel(&runner, runner.kernels->name);
    if (!input.rows) return LQ_OK;

    lq_conversion conversion = {.formula = FORMULA_AMCT_DEQUANT,
                                .block = WHOLE_TENSOR,
                                .scale = lq_broadcast_grid(&words),
                                .constant = o.ksize[0] * o.ksize[1]};
    lq_tile tile = lq_tile_of(&input, &output, ROUND_NEAREST);
    int64_t period = NO_PERIOD;
    if (words.cols > 1 && axis == input.rank - 1) {
        conversion.block.width = 1;
    } else if (words.cols > 1) {
        int64_t channel_rows = input.rows / input.shape[0] / words.cols;
        if (is_gapless(&tile)) { /* each channel's plane becomes one row */
            tile.rows /= channel_rows;
            tile.cols *= channel_rows;
            tile.x_stride = tile.y_stride = bytes_of(tile.from, tile.cols);
            channel_rows = 1;
        }
        conversion.block.height = channel_rows;
        period = channel_rows * words.cols;
    }
    lq_run_conversion(&runner, tile, &conversion, period);
    return LQ_OK;
}
