/* lq_weight_decode and its inverse, lq_weight_encode. */
#include "dispatch/weight.h"

#include "codecs/gguf.h"
#include "codecs/scalar.h"
#include "dispatch/elementwise/conversion.h"
#include "dispatch/elementwise/gguf.h"

typedef struct {
    lq_runner runner;
    lq_weight given; /* `w` points into this */
    lq_weight_arg w;
    lq_tile tile;
    bool encodes;
} weight_job;

static lq_status check_call(const lq_context *context, const lq_weight *weight, unsigned types,
                            weight_job *job, lq_error *error) {
    LQ_TRY(lq_resolve_context(context, &job->runner, error));
    return lq_read_weight(weight, types, &job->given, &job->w, error);
}

static float tensor_scale_of(const lq_weight_arg *w, int64_t row) {
    const lq_arg *all = &w->tensor_scale;
    float value = 1;
    if (all->data) memcpy(&value, all->data + bytes_of(LQ_F32, row % all->cols), sizeof value);
    return value;
}

/* How many rows from `row` on one call of the kernel can take. It starts at a block's corner or
 * stays inside the block, and it takes one matrix and one tensor scale. */
static int64_t rows_together(const lq_weight_arg *w, int64_t row, int64_t most) {
    const int64_t in_matrix = row % w->rows, in_block = in_matrix % w->block.height;
    most = min_i64(most, w->rows - in_matrix);
    if (in_block) most = min_i64(most, w->block.height - in_block);
    if (w->tensor_scale.cols <= 1) return most;
    const uint8_t *first = w->tensor_scale.data + bytes_of(LQ_F32, row);
    int64_t rows = 1;
    while (rows < most && !memcmp(first, first + bytes_of(LQ_F32, rows), sizeof(float))) rows++;
    return rows;
}

static lq_conversion conversion_at(const weight_job *job, int64_t row, int64_t col,
                                   float *tensor_scale) {
    const lq_weight_arg *w = &job->w;
    const bool has_tensor_scale = bits_of(*tensor_scale) != power_of_two(0);
    if (!w->scale.type)
        return (lq_conversion){.formula = FORMULA_ENCODE,
                               .block = WHOLE_TENSOR,
                               .scale = lq_single_factor(has_tensor_scale ? tensor_scale : NULL)};

    const int64_t block_col = col / w->block.width;
    const int64_t block_row =
        row / w->rows * divide_up(w->rows, w->block.height) + row % w->rows / w->block.height;
    lq_conversion conversion = {.formula = FORMULA_DECODE, /* which has the most fast paths */
                                .block = w->block,
                                .scale = lq_grid_at(lq_grid_of(&w->scale), block_row, block_col),
                                .offset = lq_grid_at(lq_grid_of(&w->shift), block_row, block_col)};
    if (job->encodes) {
        conversion.formula = FORMULA_WEIGHT_ENCODE;
        conversion.tensor_scale = has_tensor_scale ? tensor_scale : NULL;
    } else if (has_tensor_scale || w->shift.type) {
        conversion.formula = FORMULA_WEIGHT_DECODE;
        conversion.constant = bits_of(*tensor_scale);
    }
    return conversion;
}

/* Decodes to f32 a little at a time, and leaves the tensor scale and narrowing to `conversion`. */
OWN_STACK_FRAME void scale_gguf(const lq_kernels *kernels, const lq_tile *tile,
                                const lq_conversion *conversion) {
    enum { CAPACITY = 8 * K_BLOCK };
    float values[CAPACITY];
    for (int64_t row = 0; row < tile->rows; row++) {
        for (int64_t col = 0; col < tile->cols; col += CAPACITY) {
            lq_tile in = sub_stored_tile(tile, row, 1, col, min_i64(CAPACITY, tile->cols - col));
            lq_tile out = in;
            in.to = out.from = LQ_F32;
            in.stream = false;
            out.x = in.y = (uint8_t *)values;
            kernels->decode_gguf(&in);
            kernels->convert(&out, conversion);
        }
    }
}

static void convert_part(void *shared, lq_part part) {
    const weight_job *job = shared;
    for (int64_t row = part.row, end = row + part.rows, rows; row < end; row += rows) {
        rows = rows_together(&job->w, row, end - row);
        float tensor_scale = tensor_scale_of(&job->w, row);
        const lq_conversion conversion = conversion_at(job, row, part.col, &tensor_scale);
        const lq_tile tile = sub_stored_tile(&job->tile, row, rows, part.col, part.cols);
        if (!is_gguf(tile.from))
            job->runner.kernels->convert(&tile, &conversion);
        else if (conversion.scale.data)
            scale_gguf(job->runner.kernels, &tile, &conversion);
        else
            job->runner.kernels->decode_gguf(&tile);
    }
}

static lq_status run(weight_job *job, const lq_arg *from, const lq_arg *to, lq_error *error) {
    const lq_weight_arg *w = &job->w;
    LQ_TRY(lq_check_memory(
        1, (const lq_arg *[]){to, from, &w->scale, &w->shift, &w->tensor_scale, NULL}, error));
    job->tile = lq_tile_of(from, to, ROUND_NEAREST);
    lq_report_kernel(&job->runner, job->runner.kernels->name);
    /* A block that spans a row can be cut anywhere along it. */
    lq_block grain = {1, w->block.width < from->cols ? w->block.width : 1};
    if (is_gguf(from->type)) grain.width = K_BLOCK;
    lq_run_parts(&job->runner, from->rows, from->cols, grain, convert_part, job);
    return LQ_OK;
}

lq_status lq_weight_decode(const lq_context *context, const lq_weight *w, const lq_tensor *y,
                           lq_error *error) {
    weight_job job = {.encodes = false};
    lq_arg values;
    LQ_TRY(check_call(context, w, TYPES_QUANTISED | TYPES_UNSCALED, &job, error));
    LQ_TRY(lq_check_y(y, TYPES_FLOAT, &job.w.codes, &values, error));
    return run(&job, &job.w.codes, &values, error);
}

lq_status lq_weight_encode(const lq_context *context, const lq_tensor *x, const lq_weight *w,
                           lq_error *error) {
    weight_job job = {.encodes = true};
    const lq_arg *codes = &job.w.codes;
    lq_arg values;
    LQ_TRY(check_call(context, w, TYPES_QUANTISED, &job, error));
    LQ_TRY(lq_check_shaped("x", x, TYPES_FLOAT, codes->rank, codes->shape, "w", &values, error));
    return run(&job, &values, codes, error);
}
