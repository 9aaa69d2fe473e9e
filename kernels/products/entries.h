/* The functions of one tier's lq_panel_kernels that have files of their own. */
#ifndef LQ_KERNELS_PRODUCTS_ENTRIES_H
#define LQ_KERNELS_PRODUCTS_ENTRIES_H

#include "kernels/products/panels.h"
#include "simd/tier.h"

void PER_TIER(lq_pack)(const lq_panel_rows *from, uint8_t *panel);
void PER_TIER(lq_unpack)(const uint8_t *panel, const lq_panel_rows *to);
void PER_TIER(lq_pack_gguf)(const lq_gguf_rows *from, uint8_t *panel);
void PER_TIER(lq_unpack_gguf)(const uint8_t *panel, const lq_gguf_rows *to);

#endif
