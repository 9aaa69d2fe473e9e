/* Generating tokens over a cache in HiF8. Each step appends the new token's keys and values with
 * lq_block_quant, and then attends to the cache where it lies. */
#include <string.h>

#include "common.h"

enum { TOKENS = 300, HEADS = 8, CACHE_HEADS = 2, SIZE = 64 };

static float q[TOKENS][HEADS][SIZE], k[TOKENS][CACHE_HEADS][SIZE], v[TOKENS][CACHE_HEADS][SIZE];
static float y[TOKENS][HEADS][SIZE], prompt[TOKENS][HEADS][SIZE];

typedef struct cache {
    uint8_t codes[TOKENS][CACHE_HEADS][SIZE];
    float scales[TOKENS][CACHE_HEADS];
} cache;

static cache keys, values;

/* Each head's row gets one scale. HiF8 is most precise near 1, so the rows are scaled to 15. */
static void append(cache *to, int token, const float *rows) {
    lq_tensor x = lq_matrix(rows, LQ_F32, CACHE_HEADS, SIZE);
    lq_tensor codes = lq_matrix(to->codes[token], LQ_HIF8, CACHE_HEADS, SIZE);
    lq_tensor scales = lq_matrix(to->scales[token], LQ_F32, CACHE_HEADS, 1);
    lq_block_quant_options options = LQ_BLOCK_QUANT_DEFAULTS;
    options.col_block_size = 0;
    options.dst_type_max = 15;
    lq_error error;
    check(lq_block_quant(NULL, &x, NULL, &codes, &scales, &options, &error), &error);
}

static lq_strided heads_of(const void *data, lq_type type, int count, int heads) {
    return lq_strided_view(lq_view(data, type, 3, (int64_t[]){count, heads, SIZE}));
}

/* The last `count` of the first `cells` tokens attend to themselves and to all before them. */
static void attend(int count, int cells, float *out, lq_buffer workspace) {
    lq_strided queries = heads_of(q[cells - count], LQ_F32, count, HEADS);
    lq_strided outputs = heads_of(out, LQ_F32, count, HEADS);
    lq_strided k_codes = heads_of(keys.codes, LQ_HIF8, cells, CACHE_HEADS);
    lq_strided v_codes = heads_of(values.codes, LQ_HIF8, cells, CACHE_HEADS);
    lq_strided k_scale = lq_strided_view(lq_matrix(keys.scales, LQ_F32, cells, CACHE_HEADS));
    lq_strided v_scale = lq_strided_view(lq_matrix(values.scales, LQ_F32, cells, CACHE_HEADS));
    lq_attention_options options = LQ_ATTENTION_DEFAULTS;
    options.k_scale = &k_scale;
    options.v_scale = &v_scale;
    options.causal = true;
    lq_error error;
    check(lq_attention(NULL, &queries, &k_codes, &v_codes, &outputs, workspace, &options, &error),
          &error);
}

/* The same tokens over the keys and values as they were, for comparison. */
static double error_against_f32(lq_buffer workspace) {
    lq_strided queries = heads_of(q, LQ_F32, TOKENS, HEADS);
    lq_strided outputs = heads_of(prompt, LQ_F32, TOKENS, HEADS);
    lq_strided exact_k = heads_of(k, LQ_F32, TOKENS, CACHE_HEADS);
    lq_strided exact_v = heads_of(v, LQ_F32, TOKENS, CACHE_HEADS);
    lq_attention_options options = LQ_ATTENTION_DEFAULTS;
    options.causal = true;
    lq_error error;
    check(lq_attention(NULL, &queries, &exact_k, &exact_v, &outputs, workspace, &options, &error),
          &error);
    return relative_error((float *)y, (float *)prompt, TOKENS * HEADS * SIZE);
}

int main(void) {
    fill_normal((float *)q, TOKENS * HEADS * SIZE, 1);
    fill_normal((float *)k, TOKENS * CACHE_HEADS * SIZE, 1);
    fill_normal((float *)v, TOKENS * CACHE_HEADS * SIZE, 1);
    lq_buffer workspace = allocate(lq_attention_workspace_size(NULL, SIZE, SIZE, NULL));

    for (int token = 0; token < TOKENS; token++) {
        append(&keys, token, (float *)k[token]);
        append(&values, token, (float *)v[token]);
        attend(1, token + 1, (float *)y[token], workspace);
    }

    /* As one prompt, the tokens get the same bytes as they did one by one. */
    attend(TOKENS, TOKENS, (float *)prompt, workspace);
    bool is_same = memcmp((const uint8_t *)prompt, (const uint8_t *)y, sizeof y) == 0;
    double noise = error_against_f32(workspace);
    free(workspace.data);

    printf("error against an f32 cache: %.1f%%\n", 100 * noise);
    printf("a prompt has %s bytes\n", is_same ? "the same" : "other");
    /* Rounding to three bits of mantissa costs 2.6%, once for the keys and once for the values. */
    return noise < 0.04 && is_same ? EXIT_SUCCESS : EXIT_FAILURE;
}
