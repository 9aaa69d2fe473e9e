/* What the portable back end has in place of result_tables.c. A large block decodes each of the 256
 * bytes once, and then copies results: without a vector look-up or f16, nothing else is as fast. */
#include "kernels/elementwise/apply.h"
#include "kernels/elementwise/decode_tables.h"

static bool suits_code_tables(const lq_tile *tile, const operands *ops) {
    enum { WORTH_A_TABLE = 2048 };
    const int64_t area = min_i64(ops->width, tile->cols) * (ops->row_step ? 1 : tile->rows);
    return area >= WORTH_A_TABLE && ops->width >= BATCH &&
           !(tile->from == LQ_INT8 && format_of(tile->to).bits > 16);
}

/* `size` is that of one byte's results. */
INLINE void copy_results(const lq_tile *shared_tile, const uint8_t *results, int64_t size) {
    const lq_tile tile = *shared_tile;
    const int64_t bytes = bytes_of(tile.from, tile.cols);
    for (int64_t row = 0; row < tile.rows; row++) {
        const uint8_t *x = tile.x + row * tile.x_stride;
        uint8_t *y = tile.y + row * tile.y_stride;
        UNROLLED_FOR (int64_t i = 0; i < bytes; i++)
            memcpy(y + i * size, results + x[i] * size, (size_t)size);
    }
}

OWN_STACK_FRAME void decode_each_code_once(method how, const lq_tile *tile, operands ops,
                                           int64_t count) {
    uint8_t every_byte[256], results[256 * 2 * sizeof(float)];
    for (int i = 0; i < 256; i++) every_byte[i] = (uint8_t)i;
    const int64_t per_byte = 8 / format_of(tile->from).bits, size = bytes_of(tile->to, per_byte);
    const lq_tile table = {.x = every_byte,
                           .y = results,
                           .rows = 1,
                           .cols = 256 * per_byte,
                           .from = tile->from,
                           .to = tile->to};
    const int64_t width = ops.width, across = divide_up(tile->cols, width),
                  height = ops.row_step ? 1 : tile->rows;
    ops.width = table.cols;
    for (; ops.first < count; ops.first++) {
        const int64_t col = ops.first % across * width;
        const lq_tile block =
            sub_tile(tile, ops.first / across, height, col, min_i64(width, tile->cols - col));
        apply(how, &table, &ops);
        if (size == 2) copy_results(&block, results, 2);
        if (size == 4) copy_results(&block, results, 4);
        if (size == 8) copy_results(&block, results, 8);
    }
}

bool decode_by_code_tables(method how, const lq_tile *tile, const operands *ops, int64_t count) {
    if (HAS_LOOKUP || !suits_code_tables(tile, ops)) return false;
    decode_each_code_once(how, tile, *ops, count);
    return true;
}
