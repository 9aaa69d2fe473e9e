/* A thread's buffers, and tiles that go between them and files. Failures end the command. */
#ifndef LANEQUANT_STREAM_TILES_H
#define LANEQUANT_STREAM_TILES_H

#include "checkpoints/decoder.h"

/* Each buffer has room for `capacity` elements, of 4 bytes except for the codes. */
typedef struct worker {
    lq_context context;
    int64_t capacity;
    void *codes, *scales, *values, *other_values;
    decoder *decoder, *other_decoder;
} worker;

/* In memory, a tile's rows have no gaps. */
void read_tile(const stored *source, grid shape, tile part, void *data);
void write_tile(const stored *target, grid shape, tile part, const void *data);

/* A tile of weight_grid(w): decoded to `type` if the weight is quantised, and as stored if not. */
lq_tensor load_tile(decoder *reader, const weight *w, tile part, lq_type type, void *values);

#endif
