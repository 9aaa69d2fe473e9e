/* The steps of decoding that few layouts have, and that work on f32 values: a rotation,
 * FlatQuant's factors and channel_scale. */
#ifndef LANEQUANT_FINISHING_H
#define LANEQUANT_FINISHING_H

#include "checkpoints/decode/scratch.h"
#include "checkpoints/encoding.h"

/* Start from zero. */
typedef struct finisher {
    const encoding *of; /* the weight whose factors and channel scale it holds */
    int64_t sides[2];   /* of the factors, or 0 */
    lq_buffer factors[2], channel_scale;
    lq_buffer workspace, transformed; /* for lq_flat_transform */
    lq_buffer staging, numbers;       /* the last part that was read: as stored, and as f32 */
} finisher;

bool needs_finishing(const encoding *e);
/* Takes a tile's values, without gaps, and leaves the view pointing at the result. */
bool finish_values(finisher *f, const lq_context *context, const encoding *e, tile part,
                   lq_tensor *values, problem *why);
void finisher_free(finisher *f);

#endif
