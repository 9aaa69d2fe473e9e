/* The sizes of all register tiles. A tile needs eight or more sums to hide the latency of a
 * multiply-add, and must leave a register for each vector of the panel and one for the left value.
 */
#ifndef LQ_KERNELS_MATRIX_TILE_SIZES_H
#define LQ_KERNELS_MATRIX_TILE_SIZES_H

/* TILE_HEIGHTS lists the rows of a tile that is 1, 2, ... vectors wide, and PASS_SUMS is how many
 * sums a pass over a strip keeps. */
#if defined(LQ_AVX512) && defined(TILE_OF_INTEGERS)
#define TILE_HEIGHTS 8, 8, 8, 6
#define PASS_SUMS 16
#elif defined(LQ_AVX512)
#define TILE_HEIGHTS 8, 8, 8, 6, 5
#define PASS_SUMS 16
#elif defined(LQ_NEON) && defined(TILE_OF_INTEGERS) && !defined(__ARM_FEATURE_DOTPROD)
#define TILE_HEIGHTS 8, 6 /* each sum takes two registers */
#define PASS_SUMS 8
#elif defined(LQ_NEON)
#define TILE_HEIGHTS 8, 8, 6, 6
#define PASS_SUMS 16
#else /* 16 registers */
#define TILE_HEIGHTS 8, 6
#define PASS_SUMS 8
#endif

enum {
    MOST_TILE_ROWS = 8,
    PANEL_VECTORS = sizeof((char[]){TILE_HEIGHTS}),
    ROWS_ABREAST = PASS_SUMS == 16 ? 4 : 1, /* of a strip, decoded at once */
    SHORT_TILE_ROWS = 4                     /* for the rows that are left; the last few go singly */
};

#endif
