/* Quantising float weights as they are packed. */
#ifndef LQ_DISPATCH_PRODUCTS_QUANTISING_H
#define LQ_DISPATCH_PRODUCTS_QUANTISING_H

#include "dispatch/products/panels.h"

/* bf16 has the range of f32, so no scale overflows or vanishes. */
#define QUANTISED_SCALE_TYPE LQ_BF16

/* lq_pack_panel for float values. The layout's blocks have one row, and divide a stretch. */
void lq_quantise_panel(lq_isa isa, const lq_panel_layout *layout, lq_grid values, int64_t panel,
                       uint8_t *matrix);

#endif
