/* The kernels of lq_attention, and their contracts. They trust their arguments, and expect the
 * default floating-point mode.
 *
 * A query is one head of one token. The cells are cut into blocks of 32 and tiles of 256, counted
 * from the first, and each query goes through these steps for each tile:
 *
 *  1. Each row of k and v becomes 16-bit integers within 2^13, with a scale. The query becomes
 *     integers whose magnitudes add up to less than 2^18. So a score's sum is exact in 32 bits.
 *  2. The scores are scaled, capped and masked, and p = exp(score - the tile's largest score).
 *  3. In each block, p times v's scale becomes integers within 2^13. So the 32 terms of a weighted
 *     sum are exact in 32 bits too. The blocks' sums are added in f32, in order.
 *  4. The tile's sums are merged into those of the tiles before it.
 *
 * The only other sum of floats is that of p, and its order is fixed as well. A closed cell has the
 * weight 0, so it makes no difference whether its block is skipped. None of this depends on the
 * other queries, the width of a vector or the thread. That is why a token's bytes never change. */
#ifndef LQ_KERNELS_ATTENTION_ATTENTION_H
#define LQ_KERNELS_ATTENTION_ATTENTION_H

#include "codecs/scalar.h"
#include "kernels/attention/prefetcher.h"
#include "kernels/tile.h"

enum {
    BLOCK_ROWS = 32,
    PAIRS = BLOCK_ROWS / 2,
    TILE_BLOCKS = 8,
    TILE_CELLS = TILE_BLOCKS * BLOCK_ROWS,
    MOST_HEAD_SIZE = 1024,
    MOST_FEW_QUERIES = 12,     /* for each cache head; more are many */
    RESIDUES = BLOCK_ROWS / 2, /* p is first summed by its cell's number modulo this */
    FULL_SCALE = 8191,         /* the integer that stands for a row's scale */
    QUERY_FULL_SCALE = 32767
};

/* ---- Turning rows into integers ---- */

/* A block's rows of q, k or v, as they are stored. Row i starts at data + offsets[i]. */
typedef struct lq_stored_rows {
    const uint8_t *data;
    const int64_t *offsets;
    int64_t size;
    const uint8_t *scales; /* the optional k_scale or v_scale, likewise */
    const int64_t *scale_offsets;
    uint8_t *copy; /* if not NULL, measuring copies rows of 16-bit floats here, without gaps */
} lq_stored_rows;

/* The integers hold the first vector of each of the 32 rows, then the second of each, and so on. In
 * v's blocks, the words of rows i and i + 16 are then paired, half of them in each row's place. The
 * decoder keeps its factors after them. A row that isn't finite has the scale NaN. */
typedef struct lq_integer_rows {
    float scales[BLOCK_ROWS];
    uint8_t words[];
} lq_integer_rows;

INLINE int64_t words_bytes(int64_t size) { return round_up(size, 64) * BLOCK_ROWS * 2; }

/* A row has a factor of 4 bytes for every 32 words at most. */
INLINE int64_t integer_rows_bytes(int64_t size) {
    return (int64_t)sizeof(lq_integer_rows) + words_bytes(size) + words_bytes(size) / 16;
}

typedef enum lq_role { ROLE_KEYS, ROLE_VALUES, ROLE_QUERIES } lq_role;

typedef void lq_decoding_pass(const lq_stored_rows *rows, lq_role role, lq_integer_rows *to,
                              lq_prefetcher *ahead);

/* The first pass gives the scales and factors, and the second the words. */
typedef struct lq_row_decoder {
    lq_decoding_pass *measure, *convert;
} lq_row_decoder;

/* By the rows' type. */
extern const lq_row_decoder lq_decoders_portable[], lq_decoders_avx2[], lq_decoders_avx512[],
    lq_decoders_avx512_vbmi[], lq_decoders_neon[];

/* ---- Working on a tile ---- */

/* Some queries' sums over some cells. y is values / total, but for a constant factor. */
typedef struct lq_attention_sums {
    float *maxima; /* the largest score, which the other two are relative to */
    float *totals; /* of p; 0 if no cell was open, and then `values` mean nothing */
    float *values; /* a row of sums_pitch floats for each query, in the kernel's own order */
} lq_attention_sums;

INLINE int64_t sums_pitch(int64_t v_size) { return round_up(v_size, 32); }

/* The queries that go through a tile together. All of this memory is aligned to 64 bytes. */
typedef struct lq_query_panel {
    int64_t k_size, v_size;
    int64_t count;
    float *scores;   /* TILE_CELLS for each query */
    float *residues; /* RESIDUES for each query */
    lq_attention_sums sums;
} lq_query_panel;

/* One step of that work: the queries that share a cache head, and one block of cells. */
typedef struct lq_attention_step {
    int64_t first, count; /* of the panel's queries */
    const lq_integer_rows *queries;
    int64_t first_row; /* among those */
    int64_t place;     /* how many of the tile's blocks before this one have open cells */
} lq_attention_step;

/* What closes a block's cells, or adds to their scores, for each query of a step. */
typedef struct lq_block_mask {
    uint32_t open[BLOCK_ROWS];       /* a bit for each cell */
    const uint8_t *bias[BLOCK_ROWS]; /* the mask's entries for the block */
    lq_type bias_type;               /* LQ_NO_TYPE without them */
    int64_t cells;                   /* how many entries may be read */
} lq_block_mask;

/* The steps in their order, for one way of laying out scores in vectors. */
typedef struct lq_attention_loops {
    const char *name;
    /* Finishes a block of decoded queries. */
    void (*prepare)(lq_integer_rows *queries, int64_t count, int64_t size, float scale);
    void (*score)(const lq_query_panel *panel, const lq_attention_step *step,
                  const lq_integer_rows *keys, lq_prefetcher *ahead);
    void (*cap)(const lq_query_panel *panel, const lq_attention_step *step, float soft_cap);
    void (*mask)(const lq_query_panel *panel, const lq_attention_step *step,
                 const lq_block_mask *mask);
    /* Finds the maxima over `places` blocks, and clears the other sums. */
    void (*start_sums)(const lq_query_panel *panel, int64_t places);
    void (*add_values)(const lq_query_panel *panel, const lq_attention_step *step,
                       const lq_integer_rows *values, lq_prefetcher *ahead);
    void (*finish_sums)(const lq_query_panel *panel);
} lq_attention_loops;

typedef enum lq_mask_class { MASK_CLOSED = 1, MASK_ZEROS, MASK_MIXED } lq_mask_class;

typedef struct lq_attention_kernel {
    /* With few queries for each cache head, a vector holds one query's scores for several cells. */
    lq_attention_loops few;
    /* With many, it holds one cell's scores for several queries. A panel is then one block of
     * queries, with room for all 32, and each step takes the whole of it. */
    lq_attention_loops many;

    /* What a block of the mask holds, over several tokens. It may call a short block mixed. */
    lq_mask_class (*classify)(lq_grid mask, int64_t tokens, int64_t cells);
    void (*merge)(lq_attention_sums to, lq_attention_sums tile, int64_t count, int64_t v_size);
    /* Writes the row of y at each of `targets`. */
    void (*write)(lq_attention_sums sums, int64_t count, int64_t v_size, lq_type v_type,
                  lq_type type, uint8_t *const *targets);
} lq_attention_kernel;

extern const lq_attention_kernel lq_attention_portable, lq_attention_avx2, lq_attention_avx2_vnni,
    lq_attention_avx512, lq_attention_avx512_vnni, lq_attention_neon;

/* With this few queries, it is quicker to multiply the words as they are decoded, without storing
 * them. The rows' size is a multiple of DIRECT_STEP. */
enum { MOST_DIRECT_QUERIES = 4, DIRECT_STEP = 64 };

typedef void lq_direct_product(const lq_query_panel *panel, const lq_attention_step *step,
                               const lq_stored_rows *rows, lq_role role,
                               const lq_integer_rows *measured, lq_prefetcher *ahead);

/* It takes the place of `convert` and of `score` for keys, or of `add_values` for values. */
typedef struct lq_direct_kernel {
    const char *name;
    lq_direct_product *multiply[TYPE_COUNT]; /* NULL for some types */
} lq_direct_kernel;

extern const lq_direct_kernel lq_direct_avx512;

#endif
