#include "stream/worker.h"

#include <stdlib.h>

#include "io/console.h"

worker worker_new(const lq_context *context, int64_t capacity, int threads) {
    /* The buffers aren't zeroed, so pages that no tile reaches take no memory. */
    worker self = {.context = *context,
                   .capacity = capacity,
                   .codes = reallocate(NULL, capacity, 1),
                   .scales = reallocate(NULL, capacity, sizeof(float)),
                   .values = reallocate(NULL, capacity, sizeof(float)),
                   .other_values = reallocate(NULL, capacity, sizeof(float)),
                   .decoder = decoder_new(context, threads),
                   .other_decoder = decoder_new(context, threads)};
    if (!self.decoder || !self.other_decoder) die("out of memory");
    return self;
}

void worker_free(worker *self) {
    free(self->codes);
    free(self->scales);
    free(self->values);
    free(self->other_values);
    decoder_free(self->decoder);
    decoder_free(self->other_decoder);
}

void read_tile(const stored *source, grid shape, tile part, void *data) {
    problem why;
    if (!try_read_tile(source, shape, part, data, &why)) die("%s", why.message);
}

lq_tensor load_tile(decoder *reader, const weight *w, tile part, lq_type type, void *values) {
    if (!w->coded) {
        read_tile(&w->data, weight_grid(w), part, values);
        return lq_matrix(values, w->data.tensor->type, part.rows, part.cols);
    }
    problem why;
    if (!decode_tile(reader, w, part, type, values, &why)) die("%s", why.message);
    return lq_matrix(values, type, part.rows, part.cols);
}
