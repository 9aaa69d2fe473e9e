/* A band is a rectangle of a weight's codes, with its scales, read into memory and put in the
 * library's order. Everything that differs between the files' orders ends here. */
#ifndef LANEQUANT_BAND_H
#define LANEQUANT_BAND_H

#include "checkpoints/decode/scratch.h"
#include "checkpoints/encoding.h"

/* Start from zero. The views are matrices, whose rows may be wider than the tiles. */
typedef struct band {
    const encoding *of; /* NULL while it holds nothing */
    tile part, scale_part;
    lq_tensor codes, scales;
    /* With zeros or groups, lq_anti_quant decodes, and takes these as f32. */
    lq_tensor wide_scales, offsets;
    lq_buffer memory[4], staging[2];
} band;

/* Rows of 4-bit codes are decoded in pairs, so an odd one takes a column of its padding along. */
int64_t padded_cols(const encoding *e);
/* About how many bytes a band of this size takes. */
int64_t band_bytes(const encoding *e, int64_t rows, int64_t cols);

/* Reads at least the tile. */
bool band_load(band *b, const lq_context *context, const weight *w, tile part, problem *why);
bool band_holds(const band *b, const encoding *e, tile part);
void band_free(band *b);

#endif
