/* A band is a rectangle of a weight's codes, with its scales, read into memory and put in the
 * library's order. Everything that differs between the files' orders ends here. */
#ifndef LANEQUANT_BAND_H
#define LANEQUANT_BAND_H

#include "checkpoints/decode/scratch.h"
#include "checkpoints/encoding.h"

/* Start from zero. The views are matrices, whose rows may be wider than the tiles. */
typedef struct band {
    const encoding *of;    /* NULL while it holds nothing */
    tile part, scale_part; /* which of the weight's codes and scales it holds */
    lq_tensor codes, scales, shifts, row_scales; /* in their stored types; the last is a vector */
    /* Some weights need these as f32. `offsets` are the zeros negated, for lq_anti_quant, or else
     * the shifts. A weight's one tensor scale has multiplied both. */
    lq_tensor wide_scales, offsets;
    struct {
        lq_buffer codes, scales, shifts, row_scales, wide_scales, offsets;
    } memory;             /* what those views point into */
    lq_buffer staging[2]; /* bytes on their way from the file's order to the library's */
} band;

/* The weight's width, rounded up to an even number for 4-bit codes, which are decoded in pairs. */
int64_t padded_cols(const encoding *e);
static inline bool needs_wide_scales(const encoding *e) {
    return e->zeros || e->groups || e->shift || e->tensor_scale != 1;
}
/* About how many bytes a band of this size takes. */
int64_t band_bytes(const encoding *e, int64_t rows, int64_t cols);

/* Reads at least the tile. */
bool band_load(band *b, const lq_context *context, const weight *w, tile part, problem *why);
bool band_holds(const band *b, const encoding *e, tile part);
void band_free(band *b);

#endif
