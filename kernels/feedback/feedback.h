/* The kernel of lq_feedback_quant, whose comment in the public header is the contract. It trusts its
 * arguments, and expects the default floating-point mode.
 *
 * Each lane holds one row of the weights. No sum crosses lanes, so all tiers that fuse their
 * multiply-adds give the same bytes. */
#ifndef LQ_KERNELS_FEEDBACK_FEEDBACK_H
#define LQ_KERNELS_FEEDBACK_FEEDBACK_H

#include "kernels/tile.h"

enum {
    FEEDBACK_LEAST_WIDTH = 16, /* of a block, whose width is a multiple of this */
    FEEDBACK_MOST_WIDTH = 256,
    FEEDBACK_MOST_ROWS = 32, /* that a kernel takes at once */
    CANDIDATES_AT_ONCE = 4   /* scales for which a block is swept side by side */
};

typedef struct lq_feedback {
    lq_tile tile;  /* x, and the codes */
    lq_grid scale; /* absent for the K-quants */
    float tensor_scale;
    int width;
    bool keeps_scales; /* each row has one f32, and its columns are swept `width` at a time */
    lq_grid factor;
    const uint8_t *order; /* int32, or NULL */
} lq_feedback;

/* A column, here, is one f32 for each of the kernel's rows. The room holds x, the errors, two factors
 * for each block, and one block's targets, with its errors under each candidate. */
INLINE int64_t feedback_room_columns(int64_t cols) {
    return 2 * cols + 2 * (cols / FEEDBACK_LEAST_WIDTH) +
           (int64_t)(1 + CANDIDATES_AT_ONCE) * FEEDBACK_MOST_WIDTH;
}

typedef struct lq_feedback_kernel {
    const char *name;
    int rows;
    /* Quantises up to `rows` rows, from `first` on. The room is aligned. */
    void (*sweep)(const lq_feedback *job, int64_t first, void *room);
} lq_feedback_kernel;

extern const lq_feedback_kernel lq_feedback_portable, lq_feedback_avx2, lq_feedback_avx512,
    lq_feedback_neon;

#endif
