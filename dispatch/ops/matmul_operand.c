/* Reading parts of matmul's operands, which may start anywhere in a block. */
#include "dispatch/ops/matmul.h"

/* The kernel's blocks start at its tile's corner, so a part's first, partial block goes alone. */
static int64_t next_cut(int64_t at, int64_t end, int64_t block) {
    return at % block ? at + min_i64(end - at, block - at % block) : end;
}

static void decode(const lq_piece *piece, const lq_operand *operand, lq_part part,
                   const lq_tile *tile) {
    lq_block block = operand->block;
    for (int64_t row = part.row, row_end; row < part.row + part.rows; row = row_end) {
        row_end = next_cut(row, part.row + part.rows, block.height);
        for (int64_t col = part.col, col_end; col < part.col + part.cols; col = col_end) {
            col_end = next_cut(col, part.col + part.cols, block.width);
            lq_tile cut =
                sub_tile(tile, row - part.row, row_end - row, col - part.col, col_end - col);
            lq_grid scale = lq_grid_at(operand->scale, row / block.height, col / block.width);
            piece->runner->kernels->convert(
                &cut, &(lq_conversion){.formula = FORMULA_DECODE, .block = block, .scale = scale});
        }
    }
}

static void unpack_row(const lq_dot_kernels *dots, lq_type codec, bool weights,
                       const uint8_t *codes, int64_t count, uint8_t *to) {
    const int64_t whole = count / MOST_STEP * MOST_STEP;
    dots->unpack(codec, weights, codes, whole, to);
    if (whole == count) return;
    uint8_t tail[MOST_STEP * sizeof(uint16_t)] = {0};
    memcpy(tail, codes + bytes_of(codec, whole), (size_t)bytes_of(codec, count - whole));
    dots->unpack(codec, weights, tail, MOST_STEP, to + whole * dots->value_bytes);
}

bool lq_is_safe_bf16(const lq_operand *operand, lq_part part) {
    if (operand->codec != LQ_BF16) return false;
    const uint16_t least = (uint16_t)(bits_of(LEAST_BF16_A) >> 16);
    uint16_t too_small = 0;
    for (int64_t r = 0; r < part.rows; r++) {
        const uint8_t *row = codes_at(operand, part.row + r, part.col);
        for (int64_t i = 0; i < part.cols; i++) {
            uint16_t value;
            memcpy(&value, row + i * (int64_t)sizeof value, sizeof value);
            too_small |= (uint16_t)((value & 0x7FFF) - 1) < least - 1;
        }
    }
    return !too_small;
}

void lq_expand(const lq_piece *piece, const lq_operand *operand, lq_part part, uint8_t *to,
               int64_t to_stride) {
    lq_tile tile = {codes_at(operand, part.row, part.col),
                    to,
                    part.rows,
                    part.cols,
                    operand->stride,
                    to_stride,
                    operand->codec,
                    LQ_F32,
                    false,
                    ROUND_NEAREST};
    if (piece->dots) {
        const lq_next_rows rows = {(uintptr_t)tile.x, tile.x_stride,
                                   bytes_of(tile.from, part.cols)};
        for (int64_t r = 0; r < part.rows; r++) {
            prefetch_rows(&rows, r + 1, 1);
            unpack_row(piece->dots, tile.from, operand == &piece->w, tile.x + r * tile.x_stride,
                       part.cols, to + r * to_stride);
        }
    } else if (is_float(tile.from)) {
        piece->kernels->widen(&tile);
    } else {
        decode(piece, operand, part, &tile);
    }
}

void lq_find_scales(const lq_piece *piece, const lq_operand *operand, lq_part part, float *buffer,
                    const float **rows) {
    const int64_t height = operand->block.height, width = operand->block.width;
    const int64_t first_row = part.row / height, first_col = part.col / width;
    const int64_t down = (part.row + part.rows - 1) / height + 1 - first_row;
    const int64_t across = (part.col + part.cols - 1) / width + 1 - first_col;
    const lq_grid grid = lq_grid_at(operand->scale, first_row, first_col);
    piece->kernels->widen(&(lq_tile){grid.data, (uint8_t *)buffer, down, across, grid.stride,
                                     across * WORD, grid.type, LQ_F32, false, ROUND_NEAREST});
    for (int64_t r = 0, inside = part.row % height; r < part.rows; r++) {
        rows[r] = buffer;
        if (++inside == height) inside = 0, buffer += across;
    }
}

void lq_index_blocks(const lq_operand *operand, lq_part part, int64_t run, uint16_t *block_of) {
    int64_t width = operand->block.width, inside = part.col % width;
    for (int64_t col = 0, block = 0; col < part.cols; col += run) {
        *block_of++ = (uint16_t)block;
        if ((inside += run) >= width) inside = 0, block++;
    }
    for (int i = 0; i < SPARE_RUNS; i++) block_of[i] = block_of[-1];
}

void lq_gather_a_scales(const lq_piece *piece, lq_part part, int64_t run, float *buffer,
                        float *scales, int64_t pitch) {
    if (is_float(piece->a.codec)) {
        for (int64_t i = 0; i < divide_up(part.cols, run) * pitch; i++) scales[i] = 1;
        return;
    }
    int64_t width = piece->a.block.width, start = part.col % width;
    for (int64_t r = 0; r < part.rows; r++) {
        const float *row;
        lq_find_scales(piece, &piece->a, (lq_part){part.row + r, 1, part.col, part.cols, 0}, buffer,
                       &row);
        for (int64_t i = 0, block = 0, inside = start; i * run < part.cols; i++) {
            scales[i * pitch + r] = row[block];
            if ((inside += run) >= width) inside = 0, block++;
        }
    }
}
