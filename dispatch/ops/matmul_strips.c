/* Few rows of a: the weights stream past once, STRIP_ROWS rows at a time, and are never stored. */
#include "dispatch/ops/matmul.h"

enum {
    A_VALUES = 1 << 17, /* a chunk of a's columns stays in the level-2 cache */
    MOST_COLS = 1 << 15,
    MOST_RUNS = MOST_COLS / FLOAT_RUN,
    BAND_ROWS = 4 * STRIP_ROWS, /* the rows whose scales are widened together */
    LEAST_PREFETCH = 4096       /* bytes ahead */
};

typedef struct {
    float a[A_VALUES + MOST_STRIP_A_ROWS * CACHE_LINE / WORD];
    float a_scales[A_VALUES / FLOAT_RUN];
    float w_scales[BAND_ROWS * MOST_RUNS];
    float sums[MOST_STRIP_A_ROWS][STRIP_ROWS];
    uint8_t tails[STRIP_ROWS][MOST_STEP];
    uint16_t block_of[MOST_RUNS + 1];
} strip_slot;

_Static_assert(sizeof(strip_slot) <= MATMUL_SLOT_BYTES, "a slot is too small");

/* One chunk of columns. */
typedef struct {
    const lq_piece *piece;
    strip_slot *slot;
    int64_t col, cols;
    int step;
    void (*multiply)(const lq_strip *strip);
    lq_strip strip;
} chunk;

static void prepare_a(chunk *c) {
    const lq_piece *piece = c->piece;
    int64_t padded = round_up(c->cols, MOST_STEP), run = piece->dots ? piece->run : FLOAT_RUN;
    int64_t stride = padded * (piece->dots ? piece->dots->integer_bytes : WORD) + CACHE_LINE;
    lq_part part = {.row = piece->a_row, .rows = piece->a_rows, .col = c->col, .cols = c->cols};
    lq_expand(piece, &piece->a, part, (uint8_t *)c->slot->a, stride);
    lq_index_blocks(&piece->w, part, run, c->slot->block_of);
    c->strip = (lq_strip){.codec = piece->w.codec,
                          .w_scales.block_of = c->slot->block_of,
                          .a = (uint8_t *)c->slot->a,
                          .a_rows = piece->a_rows,
                          .a_stride = stride,
                          .sums = c->slot->sums,
                          .run = run,
                          .a_scales = c->slot->a_scales};
    if (piece->dots) {
        lq_gather_a_scales(piece, part, run, c->slot->w_scales, c->slot->a_scales, part.rows);
        c->step = piece->dots->step;
        c->multiply = piece->dots->multiply_strip;
        return;
    }
    const lq_strip_kernels *kernels = lq_strip_kernels_for(piece->runner);
    for (int64_t i = 0; i < part.rows; i++) {
        float *row = c->slot->a + i * stride / WORD;
        memset(row + c->cols, 0, (size_t)(padded - c->cols) * WORD);
        kernels->arrange(piece->w.codec, row, padded);
    }
    c->step = kernels->step;
    c->multiply = kernels->multiply;
}

static lq_prefetch rows_after(const uint8_t *first, int64_t stride, int64_t row_bytes) {
    uintptr_t at = (uintptr_t)first + STRIP_ROWS * stride;
    if (stride - row_bytes >= CACHE_LINE)
        return (lq_prefetch){at, at + row_bytes, stride, stride - row_bytes};
    return (lq_prefetch){at + max_i64(LEAST_PREFETCH - STRIP_ROWS * stride, 0), UINTPTR_MAX, 0, 0};
}

/* A short strip repeats its last row, and a short last step reads a copy that is padded with code
 * 0, which is zero in every format. */
static void multiply_strip(chunk *c, int64_t row, int64_t rows, const uint8_t *const *scales) {
    const lq_piece *piece = c->piece;
    lq_strip *strip = &c->strip;
    lq_codec codec = piece->w.codec;
    const uint8_t *first = codes_at(&piece->w, piece->w_row + row, c->col), *row_scales[STRIP_ROWS];
    for (int r = 0; r < STRIP_ROWS; r++) {
        strip->w[r] = first + min_i64(r, rows - 1) * piece->w.stride;
        row_scales[r] = scales[min_i64(r, rows - 1)];
    }
    strip->w_scales.rows = row_scales;
    strip->start = 0;
    strip->end = c->cols & -c->step;
    strip->ahead = rows_after(first, piece->w.stride, bytes_of(codec, strip->end));
    if (strip->end) c->multiply(strip);
    if (strip->end < c->cols) {
        memset(c->slot->tails, 0, sizeof c->slot->tails);
        for (int r = 0; r < STRIP_ROWS; r++)
            strip->w[r] = memcpy(c->slot->tails[r], strip->w[r] + bytes_of(codec, strip->end),
                                 (size_t)bytes_of(codec, c->cols - strip->end));
        strip->start = strip->end;
        strip->end += c->step;
        c->multiply(strip);
    }
    strip->w_scales.rows = NULL;
}

static void copy_sums(void *to, const void *from, int64_t count) {
    if (count == STRIP_ROWS) /* the constant size is one instruction */
        memcpy(to, from, STRIP_ROWS * WORD);
    else
        memcpy(to, from, (size_t)count * WORD);
}

static void multiply_band(chunk *c, int64_t first, int64_t count) {
    static const float zeros[STRIP_ROWS];
    const lq_piece *piece = c->piece;
    const uint8_t *scales[BAND_ROWS];
    lq_part band = {.row = piece->w_row + first, .rows = count, .col = c->col, .cols = c->cols};
    lq_find_scales(piece, &piece->w, band, c->slot->w_scales, scales);
    for (int64_t r = 0; r < count; r += STRIP_ROWS) {
        int64_t rows = min_i64(STRIP_ROWS, count - r);
        uint8_t *y = piece->y + (first + r) * WORD;
        for (int64_t i = 0; i < piece->a_rows; i++) {
            copy_sums(c->slot->sums[i], zeros, STRIP_ROWS);
            if (c->col) copy_sums(c->slot->sums[i], y + i * piece->y_stride, rows);
        }
        multiply_strip(c, first + r, rows, scales + r);
        for (int64_t i = 0; i < piece->a_rows; i++)
            copy_sums(y + i * piece->y_stride, c->slot->sums[i], rows);
    }
}

void lq_multiply_strips(const lq_piece *piece, uint8_t *slot) {
    int64_t most = min_i64(power_of_two_within(A_VALUES / piece->a_rows), MOST_COLS);
    for (int64_t col = 0; col < piece->depth; col += most) {
        chunk c = {.piece = piece,
                   .slot = (strip_slot *)slot,
                   .col = col,
                   .cols = min_i64(most, piece->depth - col)};
        prepare_a(&c);
        for (int64_t row = 0; row < piece->w_rows; row += BAND_ROWS)
            multiply_band(&c, row, min_i64(BAND_ROWS, piece->w_rows - row));
    }
}
