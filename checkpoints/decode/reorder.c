#include "checkpoints/decode/reorder.h"

#include <simde/x86/sse2.h>
#include <string.h>

/* ---- Transposes. SIMDe gives these instructions' equals on every CPU. ---------------------- */

typedef simde__m128i vector;
enum { VECTOR_BYTES = 16, LINE_BYTES = 64 };

static inline vector load(const void *from) { return simde_mm_loadu_si128(from); }
static inline void store(void *to, vector v) { simde_mm_storeu_si128(to, v); }

/* Transposes a square of `side` vectors, each of `side` elements. Interleaving row i with row
 * i + side / 2 rotates the bits of each element's row and column numbers by one place, so after
 * log2(side) rounds the two have changed places. */
static inline void transpose_square(vector *v, int side) {
    for (int round = 1; round < side; round *= 2) {
        vector next[8];
        for (int i = 0; i < side / 2; i++) {
            vector a = v[i], b = v[i + side / 2];
            next[2 * i] = side == 4 ? simde_mm_unpacklo_epi32(a, b) : simde_mm_unpacklo_epi16(a, b);
            next[2 * i + 1] =
                side == 4 ? simde_mm_unpackhi_epi32(a, b) : simde_mm_unpackhi_epi16(a, b);
        }
        for (int i = 0; i < side; i++) v[i] = next[i];
    }
}

static inline void transpose_edge(const char *from, int64_t from_stride, char *to,
                                  int64_t to_stride, int64_t rows, int64_t cols, int bytes) {
    for (int64_t c = 0; c < cols; c++)
        for (int64_t r = 0; r < rows; r++)
            memcpy(to + c * to_stride + r * bytes, from + r * from_stride + c * bytes, bytes);
}

/* Takes enough rows at a time to fill each cache line of the result at once. */
__attribute__((always_inline)) static inline void transpose_sized(const char *from,
                                                                  int64_t from_stride, char *to,
                                                                  int64_t to_stride, int64_t rows,
                                                                  int64_t cols, int bytes) {
    const int side = VECTOR_BYTES / bytes, line = LINE_BYTES / bytes;
    int64_t whole_rows = rows / side * side, whole_cols = cols / side * side;
    for (int64_t first = 0; first < whole_rows; first += line) {
        for (int64_t c = 0; c < whole_cols; c += side) {
            for (int64_t r = first; r < first + line && r < whole_rows; r += side) {
                vector v[8];
                for (int i = 0; i < side; i++)
                    v[i] = load(from + (r + i) * from_stride + c * bytes);
                transpose_square(v, side);
                for (int i = 0; i < side; i++) store(to + (c + i) * to_stride + r * bytes, v[i]);
            }
        }
    }
    if (whole_rows < rows)
        transpose_edge(from + whole_rows * from_stride, from_stride, to + whole_rows * bytes,
                       to_stride, rows - whole_rows, whole_cols, bytes);
    if (whole_cols < cols)
        transpose_edge(from + whole_cols * bytes, from_stride, to + whole_cols * to_stride,
                       to_stride, rows, cols - whole_cols, bytes);
}

void transpose(const void *from, int64_t from_stride, void *to, int64_t to_stride, int64_t rows,
               int64_t cols, int element_bytes) {
    if (element_bytes == 2)
        transpose_sized(from, from_stride, to, to_stride, rows, cols, 2);
    else
        transpose_sized(from, from_stride, to, to_stride, rows, cols, 4);
}

void transpose_picked(const float *from, const int32_t *picks, int64_t count, float *to) {
    int64_t r = 0;
    for (; r + 4 <= count; r += 4) {
        vector v[4];
        for (int i = 0; i < 4; i++) v[i] = load(from + 4 * (int64_t)picks[r + i]);
        transpose_square(v, 4);
        for (int i = 0; i < 4; i++) store(to + i * count + r, v[i]);
    }
    for (; r < count; r++)
        for (int i = 0; i < 4; i++) to[i * count + r] = from[4 * (int64_t)picks[r] + i];
}

/* ---- Loops that compilers vectorise -------------------------------------------------------- */

void flip_signs(uint8_t *bytes, int64_t count, int bits) {
    uint8_t signs = bits == 4 ? 0x88 : 0x80;
    for (int64_t i = 0; i < count; i++) bytes[i] ^= signs;
}

void swap_nibbles(uint8_t *bytes, int64_t count) {
    for (int64_t i = 0; i < count; i++) bytes[i] = (uint8_t)((bytes[i] & 15) * 16 + bytes[i] / 16);
}

/* Adding 8 takes -8 to 7, and nothing else, into the low nibble. */
bool pack_nibbles(const uint8_t *restrict from, uint8_t *restrict to, int64_t count) {
    uint8_t raised = 0;
    for (int64_t i = 0; i < count; i++) {
        raised |= (uint8_t)(from[2 * i] + 8) | (uint8_t)(from[2 * i + 1] + 8);
        to[i] = (uint8_t)((from[2 * i] & 15) | from[2 * i + 1] << 4);
    }
    return raised < 16;
}

/* Exchanges the bits under the mask with those `distance` above them. */
static inline uint32_t exchange(uint32_t word, uint32_t mask, int distance) {
    uint32_t differences = (word ^ word >> distance) & mask;
    return word ^ differences ^ differences << distance;
}

/* 0 2 4 6 1 3 5 7 becomes 0 2 1 3 4 6 5 7, and then 0 1 2 3 4 5 6 7. */
void order_awq_nibbles(uint32_t *words, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        words[i] = exchange(exchange(words[i], 0x0000FF00, 8), 0x00F000F0, 4);
}

/* Exchanges the bits of `b` under the mask with the bits of `a` that are `distance` above them. */
static inline void exchange_rows(uint32_t *restrict a, uint32_t *restrict b, int64_t count,
                                 uint32_t mask, int distance) {
    for (int64_t i = 0; i < count; i++) {
        uint32_t differences = (a[i] >> distance ^ b[i]) & mask;
        a[i] ^= differences << distance;
        b[i] ^= differences;
    }
}

/* Each round exchanges the two corners off the diagonal: of the whole square, then of its four
 * quarters, and then of their quarters. */
void transpose_nibbles(uint32_t *words, int64_t count) {
    static const uint32_t masks[] = {[4] = 0x0000FFFF, [2] = 0x00FF00FF, [1] = 0x0F0F0F0F};
    for (int half = 4; half > 0; half /= 2)
        for (int row = 0; row < 8; row++)
            if (!(row & half))
                exchange_rows(words + row * count, words + (row + half) * count, count, masks[half],
                              4 * half);
}

/* A tile interleaves four runs of 32 rows. */
void untile_row(const uint8_t *restrict tiles, int64_t tile_count, int64_t row,
                uint8_t *restrict to) {
    const uint8_t *first = tiles + 16 * (row % 32) + 4 * (row / 32);
    for (int64_t i = 0; i < tile_count; i++) memcpy(to + 4 * i, first + 512 * i, 4);
}
