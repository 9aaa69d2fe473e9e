/* A linear layer with NVFP4 weights, on the program's own thread pool. */
#include <string.h>

#include "common.h"
#include "thread_pool.h"

enum { TOKENS = 24, IN = 1024, OUT = 512, BLOCK = 16 };

static float x[TOKENS][IN], w[OUT][IN], y[TOKENS][OUT], exact[TOKENS][OUT];

/* Once, when the model loads. A checkpoint would hold the codes and scales already. */
static lq_buffer quantise_and_pack(const lq_context *context) {
    static uint8_t codes[OUT][IN / 2], scales[OUT][IN / BLOCK];
    float global_scale = 0;
    lq_tensor floats = lq_matrix(w, LQ_F32, OUT, IN), weights = lq_matrix(codes, LQ_E2M1, OUT, IN);
    lq_tensor scale = lq_matrix(scales, LQ_E4M3, OUT, IN / BLOCK);
    lq_tensor tensor_scale = lq_vector(&global_scale, LQ_F32, 1);
    lq_error error;
    lq_nv_quant_options quantising = LQ_NV_QUANT_DEFAULTS;
    quantising.search = true;
    check(lq_nv_quant(context, &floats, &weights, &scale, &tensor_scale, &quantising, &error),
          &error);

    lq_linear_pack_options blocks = LQ_LINEAR_PACK_DEFAULTS;
    blocks.w_col_block_size = BLOCK;
    lq_buffer packed = allocate(
        lq_linear_packed_size(context, &weights, &scale, NULL, &tensor_scale, &blocks, NULL));
    check(lq_linear_pack(context, &weights, &scale, NULL, &tensor_scale, packed, &blocks, &error),
          &error);
    return packed;
}

int main(void) {
    fill_activations(x[0], TOKENS, IN);
    fill_normal(w[0], OUT * IN, 0.02f);
    lq_context context = start_thread_pool();
    lq_buffer packed = quantise_and_pack(&context);

    /* The workspace for the largest batch serves smaller ones too. */
    lq_tensor batch = lq_matrix(x, LQ_F32, TOKENS, IN), outputs = lq_matrix(y, LQ_F32, TOKENS, OUT);
    lq_buffer workspace =
        allocate(lq_linear_workspace_size(&context, &batch, packed, NULL, NULL, NULL));
    lq_error error;
    check(lq_linear(&context, &batch, NULL, packed, NULL, NULL, &outputs, workspace, NULL, &error),
          &error);

    /* A token on its own, on one thread, gets the same bytes as in the batch. */
    uint8_t alone[sizeof y[0]];
    lq_tensor token = lq_vector(x[0], LQ_F32, IN), output = lq_vector(alone, LQ_F32, OUT);
    check(lq_linear(NULL, &token, NULL, packed, NULL, NULL, &output, workspace, NULL, &error),
          &error);
    bool is_same = memcmp(alone, (const uint8_t *)y[0], sizeof alone) == 0;

    free(workspace.data);
    free(packed.data);
    stop_thread_pool(&context);

    linear_f32(x[0], w[0], exact[0], TOKENS, OUT, IN);
    double noise = relative_error(y[0], exact[0], TOKENS * OUT);
    printf("error against f32: %.1f%%\n", 100 * noise);
    printf("a token alone has %s bytes\n", is_same ? "the same" : "other");
    /* On normal data, rounding the weights costs 8%. */
    return noise < 0.09 && is_same ? EXIT_SUCCESS : EXIT_FAILURE;
}
