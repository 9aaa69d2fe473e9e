/* Moves codes and scales from the order that a file has them in to the one that the library reads.
 * The loops work on whole words or vectors. Strides count bytes. */
#ifndef LANEQUANT_REORDER_H
#define LANEQUANT_REORDER_H

#include <stdbool.h>
#include <stdint.h>

/* to[c][r] = from[r][c], for elements of 2 or 4 bytes. `from` has `rows` by `cols` of them. */
void transpose(const void *from, int64_t from_stride, void *to, int64_t to_stride, int64_t rows,
               int64_t cols, int element_bytes);
/* to[c][r] = from[picks[r]][c], for `count` picks among rows of four floats. */
void transpose_picked(const float *from, const int32_t *picks, int64_t count, float *to);

/* Turns unsigned codes of 4 or 8 bits into two's complement, which takes half their range away. */
void flip_signs(uint8_t *bytes, int64_t count, int bits);
void swap_nibbles(uint8_t *bytes, int64_t count);
/* Packs 2 * count int8 as int4. False if one of them is too large. */
bool pack_nibbles(const uint8_t *restrict from, uint8_t *restrict to, int64_t count);

/* Puts the nibbles of AWQ's words in order. */
void order_awq_nibbles(uint32_t *words, int64_t count);
/* Takes 8 rows of `count` words. In each column, transposes the 8 by 8 nibbles. */
void transpose_nibbles(uint32_t *words, int64_t count);

/* Copies one row out of a stripe of tiles, each of which has 128 rows of 4 one-byte scales. */
void untile_row(const uint8_t *restrict tiles, int64_t tile_count, int64_t row,
                uint8_t *restrict to);

#endif
