#include "weights.h"

#include "blocks.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Unpacking takes this many rows at a time, so that its scratch memory stays small. */
enum { UNPACKED_ROWS = 64 };

/* Some rows of one of w's matrices, as lanequant takes them. */
typedef struct split_rows {
    lq_tensor codes, scales;
} split_rows;

static split_rows describe_rows(const struct ggml_tensor *w, int64_t rows) {
    const block_format *format = block_format_of(w->type);
    int64_t cols = w->ne[0], scales = format->scale_width ? cols / format->scale_width : 1;
    int rank = w->ne[2] > 1 ? 3 : 2; /* an expert's matrix has a first axis of 1 */
    int64_t code_shape[] = {1, rows, cols}, scale_shape[] = {1, rows, scales};
    return (split_rows){lq_view(NULL, format->codes, rank, code_shape + 3 - rank),
                        lq_view(NULL, format->scales, rank, scale_shape + 3 - rank)};
}

/* Gives both tensors their memory, in one allocation that starts with the scales. */
static bool allocate_rows(split_rows *rows) {
    int64_t scale_bytes = lq_tensor_bytes(&rows->scales);
    rows->scales.data = malloc(scale_bytes + lq_tensor_bytes(&rows->codes));
    if (!rows->scales.data) return false;
    rows->codes.data = (char *)rows->scales.data + scale_bytes;
    return true;
}

static lq_linear_pack_options pack_options(const struct ggml_tensor *w) {
    lq_linear_pack_options options = LQ_LINEAR_PACK_DEFAULTS;
    options.w_col_block_size = block_format_of(w->type)->scale_width;
    options.experts = w->ne[2] > 1 ? w->ne[2] : 0;
    return options;
}

bool can_pack(const struct ggml_tensor *w) {
    return block_format_of(w->type) && w->op == GGML_OP_NONE && !w->view_src && w->ne[3] == 1 &&
           !ggml_is_empty(w) && ggml_is_contiguous(w);
}

size_t packed_size(const struct ggml_tensor *w) {
    split_rows matrix = describe_rows(w, w->ne[1]);
    lq_linear_pack_options options = pack_options(w);
    return lq_linear_packed_size(NULL, &matrix.codes, &matrix.scales, NULL, NULL, &options, NULL);
}

static bool failed(lq_error *error, const char *message) {
    snprintf(error->message, sizeof error->message, "%s", message);
    return false;
}

static bool pack_matrix(const struct ggml_tensor *w, int64_t expert, const char *blocks,
                        const split_rows *matrix, lq_buffer packed, blocks_read *on_read,
                        lq_error *error) {
    const block_format *format = block_format_of(w->type);
    split_blocks(format, blocks, matrix->codes.data, matrix->scales.data, w->ne[1], w->ne[0]);
    if (on_read) on_read(blocks, w->ne[1] * w->nb[1]);
    if (!scales_mean_the_same(format, matrix->scales.data, lq_tensor_bytes(&matrix->scales)))
        return failed(error, "it has a scale that is NaN or negative outside ggml");
    lq_linear_pack_options options = pack_options(w);
    options.first_expert = expert;
    return !lq_linear_pack(NULL, &matrix->codes, &matrix->scales, NULL, NULL, packed, &options,
                           error);
}

bool pack_weights(const struct ggml_tensor *w, const void *blocks, lq_buffer packed,
                  blocks_read *on_read, lq_error *error) {
    split_rows matrix = describe_rows(w, w->ne[1]);
    if (!allocate_rows(&matrix)) return failed(error, "out of memory");
    bool ok = true;
    for (int64_t expert = 0; ok && expert < w->ne[2]; expert++)
        ok = pack_matrix(w, expert, (const char *)blocks + expert * w->nb[2], &matrix, packed,
                         on_read, error);
    free(matrix.scales.data);
    return ok;
}

/* `first` counts through all the experts' rows, but the `count` rows must belong to one expert. */
static void unpack_rows(const struct ggml_tensor *w, lq_buffer packed, int64_t first, int64_t count,
                        void *blocks) {
    split_rows rows = describe_rows(w, count);
    lq_linear_unpack_options options = LQ_LINEAR_UNPACK_DEFAULTS;
    options.first_expert = first / w->ne[1];
    options.first_row = first % w->ne[1];
    lq_error error;
    if (!allocate_rows(&rows)) GGML_ABORT("lanequant: no memory to unpack %s", w->name);
    if (lq_linear_unpack(NULL, packed, &rows.codes, &rows.scales, NULL, NULL, &options, &error))
        GGML_ABORT("lanequant: can't unpack %s: %s", w->name, error.message);
    join_blocks(block_format_of(w->type), rows.codes.data, rows.scales.data, blocks, count,
                w->ne[0]);
    free(rows.scales.data);
}

static int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

void unpack_weights(const struct ggml_tensor *w, lq_buffer packed, void *blocks, size_t offset,
                    size_t size) {
    int64_t row_bytes = ggml_row_size(w->type, w->ne[0]), end = offset + size;
    int64_t end_row = (end + row_bytes - 1) / row_bytes;
    char *scratch = malloc(least(end_row - offset / row_bytes, UNPACKED_ROWS) * row_bytes);
    if (!scratch) GGML_ABORT("lanequant: no memory to unpack %s", w->name);
    for (int64_t at = offset; at < end;) {
        int64_t row = at / row_bytes;
        int64_t count = least(least(end_row - row, UNPACKED_ROWS), w->ne[1] - row % w->ne[1]);
        int64_t bytes = least((row + count) * row_bytes, end) - at;
        unpack_rows(w, packed, row, count, scratch);
        memcpy((char *)blocks + (at - offset), scratch + at % row_bytes, bytes);
        at += bytes;
    }
    free(scratch);
}
