/* A matrix of weights as panels, which is how the microkernels read it. Its scales, shifts and
 * codes each have a section. Where panels have heads, the sections take turns, a stretch at a time.
 * Otherwise each fills a range of its own, panel after panel. */
#ifndef LQ_DISPATCH_PRODUCTS_PANELS_H
#define LQ_DISPATCH_PRODUCTS_PANELS_H

#include "dispatch/products/operand.h"

typedef struct lq_section {
    lq_type type; /* LQ_NO_TYPE if it is absent */
    int unit;
    uint8_t flip;
    /* If blocks are whole panels tall, a panel's rows share their scales. Those then stay as the
     * caller stores them, with one row for each row of blocks. */
    bool is_shared;
    int64_t row_bytes, padded_bytes;
    int64_t offset, panel_bytes; /* with heads, these are those of whole panels */
} lq_section;

typedef struct lq_panel_layout {
    const lq_panel_kernels *kernels;
    lq_operand_form form;
    int64_t rows, cols;
    lq_block block;
    /* Where this lies in a larger matrix, whose corner the blocks start from. */
    int64_t first_row, first_col;
    lq_section scale, shift, codes;
    lq_head head, last_head; /* without bytes if there are none. The last stretch may be short. */
    int64_t bytes;           /* INT64_MAX if they overflow */
    bool is_kept;            /* in the packed weights of lq_linear */
} lq_panel_layout;

/* Lays out `part` of w from byte `start` on. The part begins on a whole run. Panels that are used
 * only once have no heads, which repay their packing when they come from memory. */
lq_panel_layout lq_lay_out(const lq_panel_kernels *kernels, lq_operand_form form,
                           const lq_operand *w, lq_part part, int64_t start, bool is_kept);

/* Fills one panel. `from` starts at the panel's first row and column. */
void lq_pack_panel(const lq_panel_layout *layout, const lq_operand *from, int64_t panel,
                   uint8_t *matrix);

/* The reverse, for all rows of w, which start at `first_row` of the matrix. */
void lq_unpack_rows(const lq_panel_layout *layout, const uint8_t *matrix, int64_t first_row,
                    const lq_operand *w);

/* Where a panel starts in a section that isn't shared. */
static inline int64_t panel_offset(const lq_section *section, int64_t panel) {
    return section->offset + panel * section->panel_bytes;
}

/* Where a column's codes start, or with heads its stretch. */
static inline int64_t column_offset(const lq_panel_layout *l, int64_t panel, int64_t col) {
    return panel_offset(&l->codes, panel) + (int64_t)((uint64_t)col / STRETCH) * l->head.bytes +
           (col * l->kernels->nr >> 3) * l->form.bits;
}

static inline const lq_head *head_at(const lq_panel_layout *l, int64_t col) {
    return col + STRETCH < l->cols ? &l->head : &l->last_head;
}

#endif
