/* Why FlatQuant is worth its two matrix products. A few large channels set a token's int4 scale,
 * and the other channels round to zero. An orthogonal transform spreads them over all channels. */
#include "common.h"

enum { TOKENS = 32, SIDE = 64, CHANNELS = SIDE * SIDE };

static float x[TOKENS][CHANNELS], z[TOKENS][CHANNELS], decoded[TOKENS][CHANNELS];
static uint8_t codes[TOKENS][CHANNELS / 2];
static float scales[TOKENS];

/* The error of `codes` and `scales` against the values that they stand for. */
static double int4_error(const float *exact) {
    lq_tensor from = lq_matrix(codes, LQ_INT4, TOKENS, CHANNELS);
    lq_tensor scale = lq_matrix(scales, LQ_F32, TOKENS, 1);
    lq_tensor to = lq_matrix(decoded, LQ_F32, TOKENS, CHANNELS);
    lq_error error;
    check(lq_anti_quant(NULL, &from, &scale, NULL, &to, NULL, &error), &error);
    return relative_error(decoded[0], exact, TOKENS * CHANNELS);
}

static double without_transform(void) {
    lq_tensor from = lq_matrix(x, LQ_F32, TOKENS, CHANNELS);
    lq_tensor to = lq_matrix(codes, LQ_INT4, TOKENS, CHANNELS);
    lq_tensor scale = lq_matrix(scales, LQ_F32, TOKENS, 1);
    lq_block_quant_options per_token = LQ_BLOCK_QUANT_DEFAULTS;
    per_token.col_block_size = 0;
    lq_error error;
    check(lq_block_quant(NULL, &from, NULL, &to, &scale, &per_token, &error), &error);
    return int4_error(x[0]);
}

static double with_transform(void) {
    static float hadamard[SIDE * SIDE];
    fill_hadamard(hadamard, SIDE);
    const int64_t shape[] = {TOKENS, SIDE, SIDE};
    lq_tensor from = lq_view(x, LQ_F32, 3, shape), p = lq_matrix(hadamard, LQ_F32, SIDE, SIDE);
    lq_tensor to = lq_view(codes, LQ_INT4, 3, shape), scale = lq_vector(scales, LQ_F32, TOKENS);
    lq_buffer workspace = allocate(lq_flat_workspace_size(NULL, SIDE, SIDE));
    lq_error error;
    check(lq_flat_quant(NULL, &from, &p, &p, &to, &scale, workspace, NULL, &error), &error);

    /* An orthogonal transform keeps lengths, so the error in z is also the error in x. */
    to = lq_view(z, LQ_F32, 3, shape);
    check(lq_flat_transform(NULL, &from, &p, &p, &to, workspace, NULL, &error), &error);
    free(workspace.data);
    return int4_error(z[0]);
}

int main(void) {
    fill_activations(x[0], TOKENS, CHANNELS);
    double plain = without_transform(), flattened = with_transform();
    printf("int4 error without a transform:    %.1f%%\n", 100 * plain);
    printf("int4 error with an orthogonal one: %.1f%%\n", 100 * flattened);
    return flattened < plain / 3 ? EXIT_SUCCESS : EXIT_FAILURE;
}
