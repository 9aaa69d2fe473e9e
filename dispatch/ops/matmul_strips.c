/* Few rows of a: the weights stream past once, STRIP_ROWS rows at a time, and are never stored. */
#include "dispatch/ops/matmul.h"

enum {
    A_VALUES = 1 << 17, /* a chunk of a's columns stays in the level-2 cache */
    A_BYTES = A_VALUES * WORD + MOST_STRIP_A_ROWS * CACHE_LINE,
    MOST_COLS = 1 << 15,
    MOST_RUNS = MOST_COLS / FLOAT_RUN,
    BAND_ROWS = W_ROW_GRAIN, /* the rows whose scales are widened together */
    /* Ahead in each row: enough for memory, and little of the level-1 cache. */
    PREFETCH_BYTES = 3072
};

typedef struct {
    uint8_t a[A_BYTES], scaled_a[A_BYTES];
    float a_scales[A_VALUES / FLOAT_RUN];
    float w_scales[BAND_ROWS * MOST_RUNS + MOST_LANES];
    float sums[MOST_STRIP_A_ROWS][STRIP_ROWS];
    uint8_t tails[STRIP_ROWS][MOST_LANES * WORD];
    uint16_t values[256];
    uint16_t block_of[MOST_RUNS + SPARE_RUNS];
} strip_slot;

_Static_assert(sizeof(strip_slot) <= MATMUL_SLOT_BYTES, "a slot is too small");

/* Where w's scales are applied. The usual layouts of 8-bit weights spare the kernel that work. */
typedef enum {
    SCALE_IN_KERNEL,
    SCALE_A,   /* tall blocks: once for all the rows of a block */
    SCALE_SUMS /* one scale a row */
} scaling;

/* One chunk of columns. */
typedef struct {
    const lq_piece *piece;
    strip_slot *slot;
    const lq_strip_kernels *kernels;
    scaling scaling;
    int64_t col, cols;
    int64_t step, value_bytes;
    void (*multiply)(const lq_strip *strip);
    lq_strip strip;
    const float *row_scales[STRIP_ROWS];
} chunk;

static scaling choose_scaling(const lq_piece *piece) {
    const lq_block block = piece->w.block;
    if (piece->dots || format_of(piece->w.codec).bits == 4) return SCALE_IN_KERNEL;
    if (block.width >= piece->depth) return SCALE_SUMS;
    /* No band may lie in two blocks. */
    enum { TALL = 64 };
    return block.height >= TALL && block.height % BAND_ROWS == 0 ? SCALE_A : SCALE_IN_KERNEL;
}

INLINE void reorder(const lq_order *order, uint8_t *values, int64_t count, int64_t size) {
    for (uint8_t *step = values; step < values + count * size; step += order->step * size) {
        uint8_t stored[MOST_STEP * WORD];
        memcpy(stored, step, (size_t)(order->step * size));
        for (int i = 0; i < order->step; i += 8) {
#pragma GCC unroll 8
            for (int j = i; j < i + 8; j++)
                memcpy(step + j * size, stored + order->columns[j] * size, (size_t)size);
        }
    }
}

/* Each row of a strip is a stream, which carries on in the same row of the next strip. */
static lq_lookahead plan_lookahead(const lq_operand *w, int64_t cols) {
    const int64_t bytes = max_i64(bytes_of(w->codec, cols), 1), strip = STRIP_ROWS * w->stride;
    const int64_t along = PREFETCH_BYTES % bytes, first = PREFETCH_BYTES / bytes * strip + along;
    return (lq_lookahead){bytes - along, first, first + strip - bytes};
}

/* Copies part of a as it is, unless that isn't bf16 that the bf16 kernels can take. */
static bool copy_bf16(const lq_piece *piece, lq_part part, uint8_t *to, int64_t stride) {
    if (piece->w.codec == LQ_INT8 || !lq_is_safe_bf16(&piece->a, part)) return false;
    for (int64_t r = 0; r < part.rows; r++)
        memcpy(to + r * stride, codes_at(&piece->a, part.row + r, part.col),
               (size_t)bytes_of(LQ_BF16, part.cols));
    return true;
}

static int64_t a_stride_of(const chunk *c, int64_t value_bytes) {
    return round_up(c->cols, MOST_STEP) * value_bytes + CACHE_LINE;
}

/* Picks the kernel, and brings a into the form that it takes. Returns the order that it wants. */
static lq_order load_a(chunk *c, lq_part part) {
    const lq_piece *piece = c->piece;
    const lq_dot_kernels *dots = piece->dots;
    c->scaling = SCALE_IN_KERNEL;
    c->kernels = lq_bf16_strip_kernels_for(piece->runner);
    c->value_bytes = sizeof(uint16_t);
    if (!c->kernels || !copy_bf16(piece, part, c->slot->a, a_stride_of(c, c->value_bytes))) {
        c->scaling = choose_scaling(piece);
        c->kernels = lq_strip_kernels_for(piece->runner);
        c->value_bytes = dots ? dots->value_bytes : WORD;
        lq_expand(piece, &piece->a, part, c->slot->a, a_stride_of(c, c->value_bytes));
    }
    c->multiply = dots ? dots->multiply_strip : c->kernels->multiply;
    return (dots ? dots->order_of : c->kernels->order_of)(piece->w.codec);
}

static void prepare_chunk(chunk *c) {
    const lq_piece *piece = c->piece;
    strip_slot *slot = c->slot;
    const lq_part part = {
        .row = piece->a_row, .rows = piece->a_rows, .col = c->col, .cols = c->cols};
    const lq_order order = load_a(c, part);
    const int64_t size = c->value_bytes, stride = a_stride_of(c, size);
    const int64_t padded = round_up(c->cols, MOST_STEP), run = piece->dots ? piece->run : FLOAT_RUN;
    for (uint8_t *row = slot->a; row < slot->a + part.rows * stride; row += stride) {
        memset(row + c->cols * size, 0, (size_t)((padded - c->cols) * size));
        if (size == 1) reorder(&order, row, padded, 1);
        if (size == 2) reorder(&order, row, padded, 2);
        if (size == WORD) reorder(&order, row, padded, WORD);
    }
    lq_index_blocks(&piece->w, part, run, slot->block_of);
    if (piece->dots)
        lq_gather_a_scales(piece, part, run, slot->w_scales, slot->a_scales, part.rows);

    c->step = order.step;
    c->strip = (lq_strip){
        .codec = piece->w.codec,
        .w_scales = {c->scaling == SCALE_IN_KERNEL ? c->row_scales : NULL, slot->block_of},
        .values = slot->values,
        .cols = c->cols / order.step * order.step,
        .a = c->scaling == SCALE_A ? slot->scaled_a : slot->a,
        .a_rows = part.rows,
        .a_stride = stride,
        .sums = slot->sums,
        .ahead = plan_lookahead(&piece->w, c->cols),
        .run = run,
        .a_scales = slot->a_scales};
}

/* A short last step reads a copy that is padded with code 0, which is zero in every format. */
static void multiply_tail(const chunk *c, lq_strip strip) {
    const int64_t start = strip.cols, run = start / strip.run;
    memset(c->slot->tails, 0, sizeof c->slot->tails);
    for (int r = 0; r < STRIP_ROWS; r++)
        strip.w[r] = memcpy(c->slot->tails[r], strip.w[r] + bytes_of(strip.codec, start),
                            (size_t)bytes_of(strip.codec, c->cols - start));
    strip.cols = c->step;
    strip.a += start * c->value_bytes;
    strip.w_scales.block_of += run;
    strip.a_scales += run * strip.a_rows;
    c->multiply(&strip);
}

static void store_sums(const chunk *c, int64_t row, int64_t rows) {
    for (int64_t i = 0; i < c->piece->a_rows; i++) {
        uint8_t *y = c->piece->y + i * c->piece->y_stride + row * WORD;
        for (int64_t r = 0; r < rows; r++) {
            float sum = c->slot->sums[i][r];
            if (c->scaling == SCALE_SUMS) sum *= *c->row_scales[r];
            if (c->col) sum += load_f32(y + r * WORD);
            memcpy(y + r * WORD, &sum, sizeof sum);
        }
        memset(c->slot->sums[i], 0, sizeof *c->slot->sums);
    }
}

/* A short strip repeats its last row. */
static void multiply_strip(chunk *c, int64_t row, int64_t rows, const float *const *scales) {
    const lq_operand *w = &c->piece->w;
    const uint8_t *first = codes_at(w, c->piece->w_row + row, c->col);
    for (int r = 0; r < STRIP_ROWS; r++) {
        c->strip.w[r] = first + min_i64(r, rows - 1) * w->stride;
        c->row_scales[r] = scales[min_i64(r, rows - 1)];
    }
    if (c->strip.cols) c->multiply(&c->strip);
    if (c->strip.cols < c->cols) multiply_tail(c, c->strip);
    store_sums(c, row, rows);
}

/* Rows with many scales of their own make a stream too. */
static lq_next_rows scales_of_next_band(const chunk *c) {
    const lq_operand *w = &c->piece->w;
    const int64_t bytes = bytes_of(w->scale.type, c->cols / w->block.width);
    if (w->block.height > 1 || bytes < CACHE_LINE) return (lq_next_rows){0};
    const lq_grid first = lq_grid_at(w->scale, c->piece->w_row, c->col / w->block.width);
    return (lq_next_rows){(uintptr_t)first.data + (uintptr_t)first.stride * BAND_ROWS, first.stride,
                          bytes};
}

static void multiply_chunk(chunk *c) {
    const lq_piece *piece = c->piece;
    strip_slot *slot = c->slot;
    const float *scales[BAND_ROWS];
    const lq_next_rows next_scales = scales_of_next_band(c);
    memset(slot->sums, 0, sizeof slot->sums);
    for (int64_t row = 0; row < piece->w_rows; row += BAND_ROWS) {
        const lq_part band = {piece->w_row + row, min_i64(BAND_ROWS, piece->w_rows - row), c->col,
                              c->cols, 0};
        if (c->scaling != SCALE_A || row == 0 || band.row % piece->w.block.height == 0) {
            lq_find_scales(piece, &piece->w, band, slot->w_scales, scales);
            for (int64_t i = 0; c->scaling == SCALE_A && i < piece->a_rows; i++) {
                const int64_t offset = i * c->strip.a_stride;
                c->kernels->scale_runs(slot->a + offset, slot->scaled_a + offset, c->cols,
                                       scales[0], slot->block_of);
            }
        }
        for (int64_t r = 0; r < band.rows; r += STRIP_ROWS) {
            prefetch_rows(&next_scales, row + r, STRIP_ROWS);
            multiply_strip(c, row + r, min_i64(STRIP_ROWS, band.rows - r), scales + r);
        }
    }
}

static void decode_every_code(const lq_piece *piece, uint16_t *values) {
    uint8_t codes[256];
    for (int i = 0; i < 256; i++) codes[i] = (uint8_t)i;
    const lq_tile tile = {.x = codes,
                          .y = (uint8_t *)values,
                          .rows = 1,
                          .cols = sizeof codes,
                          .from = piece->w.codec,
                          .to = LQ_BF16};
    piece->runner->kernels->convert(
        &tile, &(lq_conversion){.formula = FORMULA_DECODE, .block = {1, tile.cols}});
}

void lq_multiply_strips(const lq_piece *piece, uint8_t *slot) {
    const int64_t most = min_i64(power_of_two_within(A_VALUES / piece->a_rows), MOST_COLS);
    chunk c = {.piece = piece, .slot = (strip_slot *)slot};
    if (TYPES_FLOAT8 >> piece->w.codec & 1) decode_every_code(piece, c.slot->values);
    for (; c.col < piece->depth; c.col += most) {
        c.cols = min_i64(most, piece->depth - c.col);
        prepare_chunk(&c);
        multiply_chunk(&c);
    }
}
