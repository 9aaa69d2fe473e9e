#include "kernels/search/encode.h"

#include "kernels/search/search.h"

/* Which divisor comes next, and how many more elements it serves. */
typedef struct {
    const float *divisor;
    int64_t left, width;
} divisor_cursor;

INLINE void encode_batch(lq_type from, lq_type to, const uint8_t *x, uint8_t *y,
                         divisor_cursor *at) {
    floats values = load_floats(from, x);
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        values.v[i] /= f32_splat(*at->divisor);
        at->left -= LANES;
        at->divisor += at->left <= 0;
        at->left = at->left <= 0 ? at->width : at->left;
    }
    vi codes = encode(to, ROUND_NEAREST, values, saturating_limit(to));
    if (RARELY(any_nan(values))) codes &= ~nan_bytes(values);
    store_nibbles(y, codes);
}

/* Encodes one row, in which no vector spans two blocks. */
INLINE void encode_row(lq_type from, lq_type to, const lq_tile *row, int64_t width,
                       const float *divisors) {
    divisor_cursor at = {divisors, width, width};
    const uint8_t *x = row->x;
    uint8_t *y = row->y;
    int64_t left = row->cols;
    for (; left >= BATCH; left -= BATCH, x += bytes_of(from, BATCH), y += bytes_of(to, BATCH))
        encode_batch(from, to, x, y, &at);
    if (!left) return;
    uint8_t padded_x[BATCH * sizeof(float)] = {0}, padded_y[BATCH];
    memcpy(padded_x, x, (size_t)bytes_of(from, left));
    encode_batch(from, to, padded_x, padded_y, &at);
    memcpy(y, padded_y, (size_t)bytes_of(to, left));
}

INLINE void encode_row_to(lq_type to, const lq_tile *row, int64_t width, const float *divisors) {
    if (row->from == LQ_BF16)
        encode_row(LQ_BF16, to, row, width, divisors);
    else if (row->from == LQ_F16)
        encode_row(LQ_F16, to, row, width, divisors);
    else
        encode_row(LQ_F32, to, row, width, divisors);
}

static void encode_by_division(const piece *p, const float *divisors) {
    const int64_t width = p->block.width, cols = p->tile.cols;
    /* Blocks that end inside a vector go one at a time. */
    const int64_t step = width % LANES ? width : cols;
    for (int64_t row = 0; row < p->tile.rows; row++, divisors += p->blocks_across) {
        for (int64_t col = 0, block = 0; col < cols; col += step, block++) {
            const lq_tile part = sub_tile(&p->tile, row, 1, col, min_i64(step, cols - col));
            if (part.to == LQ_INT4)
                encode_row_to(LQ_INT4, &part, width, divisors + block);
            else
                encode_row_to(LQ_E2M1, &part, width, divisors + block);
        }
    }
}

void encode_piece(const scale_encoder *encoder, const piece *p, uint8_t *scales) {
    const lq_type type = encoder->scale_type;
    const int64_t count = block_count(p);
    /* This byte makes a large, finite scale in each type. */
    memset(scales + bytes_of(type, count), 0x7E, (size_t)bytes_of(type, SCALE_SLACK));
    if (encoder->has_ties && p->block.width == NV_BLOCK &&
        encode_by_ties(p, &encoder->ties, scales))
        return;
    _Alignas(CACHE_LINE) float divisors[MOST_BLOCKS + SLACK];
    int64_t i = 0;
    do {
        const uint8_t *from = scales + bytes_of(type, i);
        const floats values = type == LQ_F32    ? load_batch(LQ_F32, from)
                              : type == LQ_E8M0 ? load_batch(LQ_E8M0, from)
                                                : load_batch(LQ_E4M3, from);
        UNROLLED_FOR (int64_t v = 0; v < 4; v++)
            f32_store(divisors + i + v * LANES, values.v[v] * encoder->tensor_scale);
    } while ((i += BATCH) < count + 4); /* a padded tail reads up to 4 more */
    encode_by_division(p, divisors);
}
