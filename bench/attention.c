#include "attention.h"

#include <string.h>

enum { MEMORY_BYTES = 192 << 20, F16_MINUS_INFINITY = 0xFC00 };

lq_tensor cache_part(const lq_tensor *all, int64_t layer, int part) {
    lq_tensor view = lq_view(NULL, all->type, all->rank - 2, all->shape + 2);
    view.data = (char *)all->data + (2 * layer + part) * lq_tensor_bytes(&view);
    return view;
}

int64_t next_layer(const bench_job *job) {
    static int64_t calls;
    return calls++ % job->x.shape[0];
}

/* ggml's FP8 has no scales. With ones, it does the same job and can be checked. */
static void fill_cache(bench_job *job) {
    const lq_type type = job->x.type;
    const float spread = type == LQ_INT8 ? 32 : type == LQ_HIF8 ? 4 : 1;
    lq_tensor first = job->x;
    first.shape[0] = 1;
    if (is_gguf(type))
        fill_blocks(&first);
    else
        fill_gaussian(&first, 0, spread);
    const int64_t bytes = lq_tensor_bytes(&first);
    for (int64_t layer = 1; layer < job->x.shape[0]; layer++)
        memcpy((char *)job->x.data + layer * bytes, first.data, bytes);
    if (lq_type_bits(type) != 8) return;
    job->scale = arena_tensor(&job->arena, lq_view(NULL, LQ_F32, 4, job->x.shape));
    fill_gaussian(&job->scale, 1 / spread, 0);
}

void open_attention(bench_job *job) {
    const bench_case *what = &job->what;
    const bool has_small_heads = what->variant == SMALL_HEADS || what->variant == UNGROUPED;
    const int64_t tokens = what->m, cache_heads = what->variant == UNGROUPED ? QUERY_HEADS : 8;
    const int64_t cells = job->rows ? job->rows : what->variant == LONG_CACHE ? 16384 : 4096;
    const int64_t size = job->cols ? job->cols : has_small_heads ? 64 : 128;
    lq_tensor cache = lq_view(NULL, what->output, 5, (int64_t[]){1, 2, cells, cache_heads, size});
    if (job->size == FROM_MEMORY) cache.shape[0] += MEMORY_BYTES / lq_tensor_bytes(&cache);
    job->x = arena_tensor(&job->arena, cache);
    fill_cache(job);
    job->rows = 2 * cells * cache_heads;
    job->cols = size;

    const int64_t shape[] = {tokens, QUERY_HEADS, size};
    job->a = arena_tensor(&job->arena, lq_view(NULL, what->input, 3, shape));
    job->y = arena_tensor(&job->arena, lq_view(NULL, LQ_F32, 3, shape));
    fill_gaussian(&job->a, 0, is_gguf(what->output) ? 0.25f : 1);
    job->mask = arena_tensor(&job->arena, lq_matrix(NULL, LQ_F16, tokens, cells));
    int64_t open_cells = 0;
    for (int64_t i = 0; i < tokens * cells; i++) {
        const bool is_open = i % cells <= cells - tokens + i / cells;
        ((uint16_t *)job->mask.data)[i] = is_open ? 0 : F16_MINUS_INFINITY;
        open_cells += is_open;
    }
    if (job->size == IN_CACHE) job->flops = 4.0 * (double)(open_cells * QUERY_HEADS * size);
}

lq_status call_attention(const bench_job *job, lq_error *error) {
    const int64_t layer = next_layer(job);
    const lq_strided q = lq_strided_view(job->a), y = lq_strided_view(job->y);
    const lq_strided mask = lq_strided_view(job->mask);
    lq_strided cache[2], scales[2];
    for (int part = 0; part < 2; part++) {
        cache[part] = lq_strided_view(cache_part(&job->x, layer, part));
        if (job->scale.data) scales[part] = lq_strided_view(cache_part(&job->scale, layer, part));
    }
    lq_attention_options options = LQ_ATTENTION_DEFAULTS;
    options.mask = &mask;
    if (job->scale.data) options.k_scale = &scales[0], options.v_scale = &scales[1];
    return lq_attention(&job->context, &q, &cache[0], &cache[1], &y, job->workspace, &options,
                        error);
}
