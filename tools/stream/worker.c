#include "stream/tiles.h"

#include "io/console.h"
#include "io/files.h"

void read_tile(const stored *source, grid shape, tile part, void *data) {
    problem why;
    if (!try_read_tile(source, shape, part, data, &why)) die("%s", why.message);
}

void write_tile(const stored *target, grid shape, tile part, const void *data) {
    runs r = locate_tile(target->tensor, shape, part);
    for (int64_t i = 0; i < r.count; i++)
        file_write(&target->shard->file, (const char *)data + i * r.bytes, r.bytes,
                   r.offset + i * r.stride);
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
