/* One thread's buffers, and the functions that move tiles between them and files, or die. */
#ifndef LANEQUANT_WORKER_H
#define LANEQUANT_WORKER_H

#include "checkpoints/decoder.h"

/* `codes` has room for `capacity` bytes, and each other buffer for `capacity` floats. The `other`
 * members serve the second model of a comparison, or as spare room. */
typedef struct worker {
    lq_context context;
    int64_t capacity;
    void *codes, *scales, *values, *other_values;
    decoder *decoder, *other_decoder;
} worker;

/* `threads` is how many workers share the machine's memory. */
worker worker_new(const lq_context *context, int64_t capacity, int threads);
void worker_free(worker *self);

/* In memory, a tile's rows have no gaps. */
void read_tile(const stored *source, grid shape, tile part, void *data);

/* A tile of weight_grid(w): decoded to `type` if the weight is quantised, and as stored if not. */
lq_tensor load_tile(decoder *reader, const weight *w, tile part, lq_type type, void *values);

#endif
