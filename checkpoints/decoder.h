/* Reads a quantised weight's values, whatever its layout. */
#ifndef LANEQUANT_DECODER_H
#define LANEQUANT_DECODER_H

#include "checkpoints/encoding.h"

/* One thread's buffers, which stay small however large the weights are. It remembers the codes
 * that it read last, so it must not be used after the weights that it has read are freed. */
typedef struct decoder decoder;

/* `threads` is how many decoders share the machine's memory. The context may be NULL. Returns
 * NULL if memory runs out. */
decoder *decoder_new(const lq_context *context, int threads);
void decoder_free(decoder *self);

/* Decodes any tile of weight_grid(w) to f32, f16 or bf16. The weight must be quantised, and the
 * rows of `values` have no gaps between them. */
bool decode_tile(decoder *self, const weight *w, tile part, lq_type type, void *values,
                 problem *why);
/* The same for all of it. */
bool decode_weight(decoder *self, const weight *w, lq_type type, void *values, problem *why);

/* Some layouts scatter a row over the file, so the decoder reads many rows at once. Tiles of whole
 * rows are fastest if their height is a multiple of `rows`, and if one decoder takes
 * `rows_in_turn` rows in order. */
typedef struct reading_advice {
    int64_t rows, rows_in_turn;
} reading_advice;
reading_advice decoder_advice(const decoder *self, const weight *w);

#endif
