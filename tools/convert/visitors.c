#include "convert/visitors.h"

#include <math.h>

#include "options.h"

void copy_visitor(const worker *self, const job *work, tile part, tally *sums) {
    (void)sums;
    read_tile(&work->source->data, work->shape, part, self->codes);
    write_tile(&work->other->data, work->shape, part, self->codes);
}

static void require_finite(const weight *w, const tally *sums) {
    if (sums->nans || sums->infinities)
        die("%s: %s holds %s", w->data.shard->file.path, w->name, sums->nans ? "NaN" : "infinity");
}

void decode_visitor(const worker *self, const job *work, tile part, tally *sums) {
    const tensor *target = work->other->data.tensor;
    lq_tensor values = load_tile(self, work->source, part, target->type, self->values);
    count_nonfinite(sums, &self->context, &values);
    if (sums->infinities && target->type == LQ_F16)
        die("%s holds infinity, or values too large for f16", work->source->name);
    require_finite(work->source, sums);
    write_tile(&work->other->data, grid_of(target), part, values.data);
}

/* Fills the worker's codes and scales. */
static void encode(const worker *self, const job *work, const lq_tensor *values, tile scale_part,
                   float scale_floor) {
    const options *given = work->settings;
    lq_tensor codes = lq_view(self->codes, given->scheme->codes, 2, values->shape);
    lq_tensor scales =
        lq_matrix(self->scales, given->scheme->scales, scale_part.rows, scale_part.cols);
    lq_block_quant_options o = LQ_BLOCK_QUANT_DEFAULTS;
    o.row_block_size = given->block.rows;
    o.col_block_size = given->block.cols;
    o.dst_type_max = given->scheme->dst_type_max;
    o.scale_floor = scale_floor;
    o.pow2_scale = given->pow2_scales;
    lq_error error;
    if (scales.type == LQ_E8M0
            ? lq_mx_quant(&self->context, values, &codes, &scales, NULL, &error)
            : lq_block_quant(&self->context, values, NULL, &codes, &scales, &o, &error))
        die("%s: %s", work->source->name, error.message);
}

static void quantise(const worker *self, const job *work, tile part, float scale_floor,
                     tally *sums) {
    const weight *target = work->other;
    lq_tensor values = load_tile(self, work->source, part, LQ_F32, self->values);
    encode(self, work, &values, scale_tile(target, part), scale_floor);
    lq_tensor decoded = decode_tile(self, target, part, LQ_F32, self->other_values);
    add_differences(sums, &self->context, &values, &decoded);
    require_finite(work->source, sums);
    write_tile(&target->data, grid_of(target->data.tensor), part, self->codes);
    write_tile(&target->scale, scale_grid(target), scale_tile(target, part), self->scales);
}

/* Quantises a row in pieces, none with a scale under the floor. Returns the largest scale. */
static float quantise_long_row(const worker *self, const job *work, tile row, float scale_floor,
                               tally *sums) {
    float largest = 0;
    for (tile piece = row; piece.col < row.cols; piece.col += self->capacity) {
        piece.cols = least(self->capacity, row.cols - piece.col);
        quantise(self, work, piece, scale_floor, sums);
        largest = fmaxf(largest, *(const float *)self->scales);
    }
    return largest;
}

void quantise_visitor(const worker *self, const job *work, tile part, tally *sums) {
    if (part.cols <= self->capacity) {
        quantise(self, work, part, 0, sums);
        return;
    }
    /* A row with one scale outgrew the buffers. One pass finds the scale, and the next uses it. */
    float scale = quantise_long_row(self, work, part, 0, &(tally){0});
    quantise_long_row(self, work, part, scale, sums);
}
