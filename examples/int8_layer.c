/* Simulates an int8 linear layer in floating point with the AMCT operators, and checks that it
 * gives exactly what the layer gives in integers. */
#include "common.h"

enum { ROWS = 16, IN = 128, OUT = 32, X_OFFSET = -10, SHIFT = 3 };
static const float x_multiplier = 40;

static float x[ROWS][IN];
static int8_t w[OUT][IN], w_offset[OUT];
static float y_scale[OUT]; /* the value of one unit of an output's integer sum */

static void make_layer(void) {
    static float real_w[OUT][IN];
    float w_scale[OUT], offsets[OUT];
    fill_normal(x[0], ROWS * IN, 1);
    fill_normal(real_w[0], OUT * IN, 0.05f);
    for (int out = 0; out < OUT; out++) {
        w_scale[out] = 0.001f + 0.00002f * (float)out;
        y_scale[out] = w_scale[out] / x_multiplier;
        w_offset[out] = (int8_t)(out % 7 - 3);
        offsets[out] = (float)-w_offset[out]; /* lq_quant subtracts its offset; AMCT adds it */
    }
    lq_tensor source = lq_matrix(real_w, LQ_F32, OUT, IN), codes = lq_matrix(w, LQ_INT8, OUT, IN);
    lq_tensor scale = lq_matrix(w_scale, LQ_F32, OUT, 1);
    lq_tensor offset = lq_matrix(offsets, LQ_F32, OUT, 1);
    lq_error error;
    check(lq_quant(NULL, &source, &scale, &offset, &codes, NULL, &error), &error);
}

static void simulate(float y[ROWS][OUT]) {
    static float x_steps[ROWS][IN], w_steps[OUT][IN], sums[ROWS][OUT];
    lq_error error;

    lq_tensor from = lq_matrix(x, LQ_F32, ROWS, IN), to = lq_matrix(x_steps, LQ_F32, ROWS, IN);
    check(lq_amct_quant(NULL, &from, x_multiplier, X_OFFSET, &to, NULL, &error), &error);

    lq_tensor offset = lq_matrix(w_offset, LQ_INT8, OUT, 1);
    from = lq_matrix(w, LQ_INT8, OUT, IN);
    to = lq_matrix(w_steps, LQ_F32, OUT, IN);
    check(lq_amct_weight_quant(NULL, &from, &offset, &to, NULL, &error), &error);

    /* Whole numbers whose sums stay under 2^24, so f32 is exact. */
    linear_f32(x_steps[0], w_steps[0], sums[0], ROWS, OUT, IN);

    uint64_t words[OUT];
    for (int out = 0; out < OUT; out++) words[out] = lq_amct_deq_scale(y_scale[out], SHIFT);
    lq_tensor deq_scale = lq_vector(words, LQ_UINT64, OUT);
    from = lq_matrix(sums, LQ_F32, ROWS, OUT);
    to = lq_matrix(y, LQ_F32, ROWS, OUT);
    check(lq_amct_dequant(NULL, &from, &deq_scale, &to, NULL, &error), &error);
}

static long clamp(long value, long low, long high) {
    return value < low ? low : value > high ? high : value;
}

static float in_integers(int row, int out) {
    long sum = 0;
    for (int k = 0; k < IN; k++) {
        long code = clamp(lroundf(x[row][k] * x_multiplier) + X_OFFSET, INT8_MIN, INT8_MAX);
        sum += (code - X_OFFSET) * (w[out][k] - w_offset[out]);
    }
    return (float)clamp(sum >> SHIFT, INT16_MIN, INT16_MAX) * y_scale[out] * (1 << SHIFT);
}

int main(void) {
    static float y[ROWS][OUT];
    make_layer();
    simulate(y);

    int equal = 0;
    for (int row = 0; row < ROWS; row++)
        for (int out = 0; out < OUT; out++) equal += y[row][out] == in_integers(row, out);
    printf("%d of %d simulated outputs equal the integer layer's\n", equal, ROWS * OUT);
    return equal == ROWS * OUT ? EXIT_SUCCESS : EXIT_FAILURE;
}
