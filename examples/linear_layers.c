/* Two quantised layers on the program's own thread pool, each checked against f32. */
#include "common.h"
#include "thread_pool.h"

enum { TOKENS = 24, SIDE = 32, IN = SIDE * SIDE, OUT = 256, EXPERTS = 4, BLOCK = 128 };

static float x[TOKENS][IN], w[EXPERTS][OUT][IN], y[TOKENS][OUT], exact[TOKENS][OUT];

/* FlatQuant of `count` rows to int4, with one scale per row. */
static void to_int4(const lq_context *context, lq_buffer factors, lq_buffer workspace,
                    const float *rows, int count, uint8_t *codes, float *scales) {
    const int64_t shape[] = {count, SIDE, SIDE};
    lq_tensor from = lq_view(rows, LQ_F32, 3, shape), to = lq_view(codes, LQ_INT4, 3, shape);
    lq_tensor scale = lq_vector(scales, LQ_F32, count);
    lq_error error;
    check(lq_flat_quant_packed(context, &from, factors, &to, &scale, workspace, NULL, &error),
          &error);
}

/* 4-bit weights and 4-bit activations. */
static double w4a4_layer(const lq_context *context, lq_buffer matmul_workspace) {
    static uint8_t x_codes[TOKENS * IN / 2], w_codes[OUT * IN / 2];
    static float hadamard[SIDE * SIDE], x_scales[TOKENS], w_scales[OUT];
    lq_error error;

    /* When the model loads. Weights take the inverse transpose of the activations' factors, so
     * that the two cancel in the product. An orthogonal matrix is its own inverse transpose. */
    fill_hadamard(hadamard, SIDE);
    lq_tensor p = lq_matrix(hadamard, LQ_F32, SIDE, SIDE);
    lq_buffer factors = allocate(lq_flat_packed_size(SIDE, SIDE));
    lq_buffer workspace = allocate(lq_flat_workspace_size(context, SIDE, SIDE));
    check(lq_flat_pack(context, &p, &p, factors, NULL, &error), &error);
    to_int4(context, factors, workspace, w[0][0], OUT, w_codes, w_scales);

    /* For each batch. */
    to_int4(context, factors, workspace, x[0], TOKENS, x_codes, x_scales);
    lq_tensor a = lq_matrix(x_codes, LQ_INT4, TOKENS, IN);
    lq_tensor a_scale = lq_matrix(x_scales, LQ_F32, TOKENS, 1);
    lq_tensor weights = lq_matrix(w_codes, LQ_INT4, OUT, IN);
    lq_tensor w_scale = lq_matrix(w_scales, LQ_F32, OUT, 1);
    lq_tensor result = lq_matrix(y, LQ_F32, TOKENS, OUT);
    lq_matmul_options options = LQ_MATMUL_DEFAULTS;
    options.w_col_block_size = 0;
    check(lq_matmul(context, &a, &a_scale, &weights, &w_scale, NULL, &result, matmul_workspace,
                    &options, &error),
          &error);

    free(workspace.data);
    free(factors.data);
    linear_f32(x[0], w[0][0], exact[0], TOKENS, OUT, IN);
    return relative_error(y[0], exact[0], TOKENS * OUT);
}

/* A mixture of experts with e4m3 weights in 128 x 128 blocks, as DeepSeek and Qwen store them. */
static double fp8_experts_layer(const lq_context *context, lq_buffer matmul_workspace) {
    static uint8_t codes[EXPERTS * OUT * IN];
    static float scales[EXPERTS][OUT / BLOCK][IN / BLOCK];
    lq_error error;

    /* A checkpoint holds these two tensors, and lq_matmul can read them from the mapped file. */
    const int64_t shape[] = {EXPERTS, OUT, IN};
    lq_tensor from = lq_view(w, LQ_F32, 3, shape), weights = lq_view(codes, LQ_E4M3, 3, shape);
    lq_tensor w_scale;
    check(lq_block_scale_shape(&from, NULL, BLOCK, BLOCK, &w_scale, &error), &error);
    w_scale.data = scales;
    lq_block_quant_options blocks = LQ_BLOCK_QUANT_DEFAULTS;
    blocks.row_block_size = BLOCK;
    check(lq_block_quant(context, &from, NULL, &weights, &w_scale, &blocks, &error), &error);

    /* The router has sorted the tokens by expert, and sent none to the second. */
    const int32_t ends[EXPERTS] = {1, 1, 20, TOKENS};
    lq_tensor a = lq_matrix(x, LQ_F32, TOKENS, IN), result = lq_matrix(y, LQ_F32, TOKENS, OUT);
    lq_tensor group_list = lq_vector(ends, LQ_INT32, EXPERTS);
    lq_matmul_options options = LQ_MATMUL_DEFAULTS;
    options.w_row_block_size = BLOCK;
    check(lq_matmul(context, &a, NULL, &weights, &w_scale, &group_list, &result, matmul_workspace,
                    &options, &error),
          &error);

    for (int expert = 0, first = 0; expert < EXPERTS; first = ends[expert++])
        linear_f32(x[first], w[expert][0], exact[first], ends[expert] - first, OUT, IN);
    return relative_error(y[0], exact[0], TOKENS * OUT);
}

int main(void) {
    fill_activations(x[0], TOKENS, IN);
    fill_normal(w[0][0], EXPERTS * OUT * IN, 0.02f);

    lq_context context = start_thread_pool();
    lq_buffer workspace = allocate(lq_matmul_workspace_size(&context));
    double w4a4 = w4a4_layer(&context, workspace), fp8 = fp8_experts_layer(&context, workspace);
    free(workspace.data);
    stop_thread_pool(&context);

    printf("W4A4 layer, error against f32:        %.1f%%\n", 100 * w4a4);
    printf("block-FP8 experts, error against f32: %.1f%%\n", 100 * fp8);
    /* On normal data, rounding alone costs 14% for each int4 operand and 2.7% for e4m3. */
    return w4a4 < 0.22 && fp8 < 0.03 ? EXIT_SUCCESS : EXIT_FAILURE;
}
