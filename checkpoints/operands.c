#include "checkpoints/operands.h"

#include <string.h>

#include "checkpoints/decode/band.h"

enum { BAND_BYTES = 4 << 20 };

const char *why_no_operands(const weight *w) {
    const encoding *e = w->coded;
    if (!e) return "it is not quantised";
    int rank = weight_view(w).rank;
    if (rank < 2 || rank > 3 || w->data.tensor->bytes == 0) return "it is not a matrix";
    if (e->groups) return "its groups are out of order (g_idx)";
    if (e->rotation) return "it is rotated";
    if (e->channel_scale && !e->left) return "it has a pre_quant_scale";
    if (padded_cols(e) != e->cols) return "its 4-bit rows have an odd width";
    if (e->block.cols != e->cols && e->block.cols != 16 && e->block.cols % 32)
        return "the width of its blocks is neither 16 nor a multiple of 32";
    if (e->shift && !has_integer_codes(e)) return "its codes are floats with a shift";
    return NULL;
}

lq_weight operands_of(const weight *w, int64_t count) {
    const encoding *e = w->coded;
    int rank = 2 + e->stacked;
    int64_t codes[] = {count, e->rows, e->cols};
    int64_t scales[] = {count, grid_of_scales(e).rows, grid_of_scales(e).cols};
    lq_weight result = {
        .struct_size = sizeof result,
        .codes = lq_view(NULL, e->code_type, rank, codes + !e->stacked),
        .scale = lq_view(NULL, e->scale ? e->scale_type : LQ_F32, rank, scales + !e->stacked),
        .row_block_size = e->block.rows == e->rows && e->rows > 1 ? 0 : e->block.rows,
        .col_block_size = e->block.cols == e->cols ? 0 : e->block.cols};
    if (e->zeros || e->shift) {
        result.shift = result.scale;
        result.shift.type = e->shift ? e->shift->tensor->type : LQ_F32;
    }
    if (e->row_scale || e->tensor_scale != 1 || e->scale_type == LQ_E4M3)
        result.tensor_scale = lq_vector(NULL, LQ_F32, e->row_scale ? count * e->rows : 1);
    return result;
}

/* Where a tile's whole rows go in one of the caller's tensors. */
static lq_tensor rows_of(const lq_tensor *all, int64_t first_matrix, tile part) {
    int64_t rows = all->shape[all->rank - 2], cols = all->shape[all->rank - 1];
    lq_tensor matrix = lq_matrix(all->data, all->type, rows, cols);
    return window(&matrix, (part.matrix - first_matrix) * rows + part.row, 0, part.rows, cols);
}

/* The source's rows may be wider. */
static void copy_rows(const lq_tensor *from, lq_tensor to) {
    for (int64_t row = 0; row < to.shape[0]; row++)
        memcpy((char *)to.data + row * stride_of(&to), (char *)from->data + row * stride_of(from),
               stride_of(&to));
}

static void copy_band(const band *b, int64_t first, const lq_weight *out) {
    copy_rows(&b->codes, rows_of(&out->codes, first, b->part));
    lq_tensor scale = rows_of(&out->scale, first, b->scale_part);
    if (b->of->scale)
        copy_rows(&b->scales, scale);
    else
        memcpy(scale.data, &(float){1}, sizeof(float));
    if (b->of->shift) copy_rows(&b->shifts, rows_of(&out->shift, first, b->scale_part));
    if (b->of->row_scale)
        memcpy((float *)out->tensor_scale.data + (b->part.matrix - first) * b->of->rows +
                   b->part.row,
               b->row_scales.data, b->part.rows * sizeof(float));
    else if (out->tensor_scale.type)
        memcpy(out->tensor_scale.data, &b->of->tensor_scale, sizeof(float));
    if (!b->of->zeros) return;
    /* (code - zero) * scale is code * scale + shift, and the band's offsets are -zero. */
    float *shifts = rows_of(&out->shift, first, b->scale_part).data;
    const float *offsets = b->offsets.data, *scales = b->wide_scales.data;
    for (int64_t i = 0; i < b->scale_part.rows * b->scale_part.cols; i++)
        shifts[i] = offsets[i] * scales[i];
}

bool read_operands(const weight *w, int64_t first, const lq_weight *out, problem *why) {
    const encoding *e = w->coded;
    int64_t count = e->stacked ? out->codes.shape[0] : 1;
    if (first < 0 || count > e->matrices - first)
        return refuse(why, "%s doesn't have so many matrices", w->name);
    int64_t rows = 8 * divide_up(BAND_BYTES, band_bytes(e, 8, e->cols));
    band b = {0};
    bool valid = true;
    for (int64_t matrix = first; valid && matrix < first + count; matrix++) {
        for (int64_t row = 0; valid && row < e->rows; row += rows) {
            tile part = {matrix, row, 0, least(rows, e->rows - row), e->cols};
            valid = band_load(&b, NULL, w, part, why);
            if (valid) copy_band(&b, first, out);
        }
    }
    band_free(&b);
    return valid || refuse_in(why, w->name);
}
