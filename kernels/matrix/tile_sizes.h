/* The sizes of all register tiles. A tile needs BUSY_SUMS or more sums to hide the latency of a
 * multiply-add, and must leave a register for each vector of the panel and one for the left value.
 *
 *   TILE_HEIGHTS   the rows of a GEMM tile that is 1, 2, ... vectors wide
 *   PASS_SUMS      how many sums a pass over a strip keeps, though it takes at least one row
 *   ROWS_ABREAST   how many of a pass's rows are decoded to f32 side by side
 *   STRIP_A_ROWS   the most rows of a for strips. Panels use the multipliers better, but they first
 *                  store the weights, and pad a to whole vectors. */
#ifndef LQ_KERNELS_MATRIX_TILE_SIZES_H
#define LQ_KERNELS_MATRIX_TILE_SIZES_H

#include "kernels/matrix/table.h"

#if defined(LQ_AVX512) && defined(TILE_OF_DOTS)
#define TILE_HEIGHTS 8, 8, 8, 6
enum { PASS_SUMS = 16, STRIP_A_ROWS = 8 };
#elif defined(LQ_AVX512)
#define TILE_HEIGHTS 8, 8, 8, 6, 5
enum { PASS_SUMS = 16, ROWS_ABREAST = 4, STRIP_A_ROWS = 20 };
#elif defined(LQ_AVX2) && defined(TILE_OF_DOTS)
#define TILE_HEIGHTS 8, 6
enum { PASS_SUMS = 8, STRIP_A_ROWS = 5 };
#elif defined(LQ_AVX2)
#define TILE_HEIGHTS 8, 6, 4
enum { PASS_SUMS = 8, ROWS_ABREAST = 1, STRIP_A_ROWS = 12 };
#elif defined(LQ_NEON) && defined(TILE_OF_DOTS) && !defined(__ARM_FEATURE_DOTPROD)
#define TILE_HEIGHTS 8, 6 /* each sum takes two registers */
enum { PASS_SUMS = 8, STRIP_A_ROWS = 6 };
#elif defined(LQ_NEON)
#define TILE_HEIGHTS 8, 8, 6, 6
enum { PASS_SUMS = 16, ROWS_ABREAST = 2, STRIP_A_ROWS = 6 };
#else
#define TILE_HEIGHTS 8, 5, 3 /* SSE2 pays for every broadcast */
/* Decoding is the whole cost here, so more rows in a pass would only add code. */
enum { PASS_SUMS = 1, ROWS_ABREAST = 1, STRIP_A_ROWS = 5 };
#endif

/* Steps of a float tile in one turn of its loop. With a second thread on the core, every
 * instruction of x86's loops counts. */
#if defined(LQ_AVX512) || defined(LQ_AVX2)
enum { TILE_STEPS = 4 };
#else
enum { TILE_STEPS = 1 };
#endif

enum {
    BUSY_SUMS = 8,
    MOST_TILE_ROWS = 8,
    PANEL_VECTORS = sizeof((char[]){TILE_HEIGHTS}),
    SHORT_TILE_ROWS = 4 /* at most, for the rows that are left; the last few go singly */
};

_Static_assert((int)STRIP_A_ROWS <= MOST_STRIP_A_ROWS, "the workspace is too small");

#endif
