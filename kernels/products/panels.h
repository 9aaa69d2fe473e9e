/* The loops around the microkernels, which fill panels and turn sums into outputs. */
#ifndef LQ_KERNELS_PRODUCTS_PANELS_H
#define LQ_KERNELS_PRODUCTS_PANELS_H

#include "kernels/products/products.h"

/* `bytes` bytes of NR rows, from byte `start` on. As a panel, each is padded with zeros to
 * `padded_bytes`. Unpacking skips rows that are NULL, which may lie at either end. */
typedef struct lq_panel_rows {
    uint8_t *rows[MOST_NR];
    int64_t start, bytes, padded_bytes;
    int unit;
    uint8_t flip;
    bool is_kept; /* the panel is no scratch, and is likely not in cache */
    /* After each 2^piece_shift bytes of the rows, the panel has `gap` bytes of something else. */
    int piece_shift;
    int64_t gap;
} lq_panel_rows;

/* The same for rows of GGUF's blocks, which fill the whole of a panel with heads. */
typedef struct lq_gguf_rows {
    uint8_t *rows[MOST_NR];
    int64_t cols;
    const lq_head *head, *last_head;
    lq_operand_form form;
} lq_gguf_rows;

/* y = sums * factor * scales + bias, narrowed. Whole batches of the f32 arrays are read. */
typedef struct lq_epilogue {
    const float *sums, *more_sums; /* `more_sums` are added to `sums` first, unless NULL */
    float factor;
    const uint8_t *scales; /* or NULL */
    const float *bias;     /* or NULL */
    uint8_t *y;
    const uint8_t *later_y; /* a later row of y to prefetch, or NULL */
    lq_type type;
    int64_t count;
} lq_epilogue;

/* The unit of a panel of scales. Scales of one byte go in pairs. */
INLINE int scale_unit(lq_type type) { return type == LQ_F32 ? 4 : 2; }

typedef struct lq_panel_kernels {
    int nr;
    void (*pack)(const lq_panel_rows *from, uint8_t *panel);
    void (*unpack)(const uint8_t *panel, const lq_panel_rows *to);
    void (*pack_gguf)(const lq_gguf_rows *from, uint8_t *panel);
    void (*unpack_gguf)(const uint8_t *panel, const lq_gguf_rows *to);
    /* Writes NR f32 for each block of a stretch. It may write one block more. */
    void (*widen_head)(const lq_head *head, const uint8_t *from, float *scales, float *shifts);
    /* A panel of scales, as NR f32 for each block. It reads and writes an even number of blocks. */
    void (*widen_scales)(lq_type type, const uint8_t *panel, int64_t blocks, float *to);
    /* Each value, NR times over. */
    void (*repeat)(const float *values, int64_t count, float *to);
    /* From any type of at most 32 bits. It writes whole batches. */
    void (*widen)(lq_type type, const uint8_t *from, int64_t count, float *to);
    /* Leaves what quantising to int8 has lost: values -= codes * scale, in whole batches. */
    void (*subtract)(const lq_x_row *codes, float *values);
    /* Returns whether all the sums were finite. */
    bool (*finish)(const lq_epilogue *epilogue);
} lq_panel_kernels;

extern const lq_panel_kernels lq_panels_portable, lq_panels_avx2, lq_panels_avx512, lq_panels_neon;

#endif
