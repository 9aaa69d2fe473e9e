/* A matrix of weights as panels, which is how the microkernels read it. Its scales, shifts and codes
 * each fill a plane of their own, panel after panel, so that each is read as one stream. */
#ifndef LQ_DISPATCH_PRODUCTS_PANELS_H
#define LQ_DISPATCH_PRODUCTS_PANELS_H

#include "dispatch/products/operand.h"
#include "dispatch/tasks.h"

typedef struct lq_plane {
    lq_type type; /* LQ_NO_TYPE if it is absent */
    int unit;
    uint8_t flip;
    /* Blocks that are whole panels tall keep their scales as the caller stores them, one row for
     * each row of blocks. */
    bool is_shared;
    int64_t row_bytes, padded_bytes;
    int64_t offset;
} lq_plane;

typedef struct lq_layout {
    const lq_panel_kernels *kernels;
    int64_t rows, cols;
    lq_block block;
    int64_t first_row,
        first_col; /* of a larger matrix that this is part of, where its blocks start */
    lq_plane scale, shift, codes;
    int64_t bytes; /* INT64_MAX if they overflow */
} lq_layout;

/* Lays out `part` of w from byte `start` on. The part begins on a whole run. */
lq_layout lq_lay_out(const lq_panel_kernels *kernels, const lq_microkernel *microkernel,
                     const lq_operand *w, lq_part part, int64_t start);

/* Fills one panel with w's scales and shifts, and with the codes whose corner is given. */
void lq_pack_panel(const lq_layout *layout, const lq_operand *w, lq_grid codes, int64_t panel,
                   uint8_t *matrix);

/* The reverse, for all rows of w, which start at `first_row` of the matrix. */
void lq_unpack_rows(const lq_layout *layout, const uint8_t *matrix, int64_t first_row,
                    const lq_operand *w);

/* Where a panel starts in a plane that isn't shared. */
static inline int64_t panel_offset(const lq_layout *layout, const lq_plane *plane, int64_t panel) {
    return plane->offset + panel * layout->kernels->nr * plane->padded_bytes;
}

#endif
