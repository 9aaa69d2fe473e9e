#include "convert/importance.h"

#include <inttypes.h>

#include "io/console.h"

void attach_importance(plan *p, const checkpoint *vectors) {
    const char *first_missing = NULL;
    size_t missing = 0;
    for (entry *e = p->entries; e < p->entries + p->count; e++) {
        if (e->verdict != CHOSEN) continue;
        e->importance = checkpoint_find(vectors, e->name);
        if (!e->importance) {
            if (missing++ == 0) first_missing = e->name;
            continue;
        }
        const tensor *found = e->importance->tensor;
        lq_tensor view = entry_view(e);
        int64_t cols = view.shape[view.rank - 1];
        if (found->type != LQ_F32 || found->rank != 1 || found->shape[0] != cols)
            die("%s: %s is %s %s, but that weight needs F32 [%" PRId64 "]", vectors->path, e->name,
                found->dtype->name, format_shape(found->rank, found->shape).text, cols);
    }
    if (missing)
        die("%s lacks a vector for %s (weights without one: %zu); --skip leaves weights float",
            vectors->path, first_missing, missing);
}
