/* What the examples share: failing on an error, made-up data, and a measure of error. */
#ifndef EXAMPLES_COMMON_H
#define EXAMPLES_COMMON_H

#include <lanequant.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(lq_status status, const lq_error *error) {
    if (status == LQ_OK) return;
    fprintf(stderr, "lanequant: %s\n", error->message);
    exit(EXIT_FAILURE);
}

/* The library never allocates, so its workspaces come from us. */
static inline lq_buffer allocate(size_t size) {
    lq_buffer buffer = {malloc(size), size};
    if (!buffer.data) abort();
    return buffer;
}

/* Nearly normal values, the same on every run. */
static inline void fill_normal(float *values, int count, float deviation) {
    static uint32_t state = 1;
    for (int i = 0; i < count; i++) {
        float sum = -6;
        for (int draw = 0; draw < 12; draw++) {
            state = state * 1664525 + 1013904223;
            sum += (float)(state >> 8) * 0x1p-24f;
        }
        values[i] = sum * deviation;
    }
}

/* Activations as language models have them: a few channels are 30 times the size of the rest. */
static inline void fill_activations(float *x, int tokens, int channels) {
    fill_normal(x, tokens * channels, 1);
    for (int token = 0; token < tokens; token++)
        for (int channel = 7; channel < channels; channel += 509)
            x[token * channels + channel] *= 30;
}

/* The orthogonal Hadamard matrix, for a side that is a power of two. */
static inline void fill_hadamard(float *p, int side) {
    p[0] = 1 / sqrtf((float)side);
    for (int half = 1; half < side; half *= 2)
        for (int row = 0; row < half; row++)
            for (int col = 0; col < half; col++) {
                float value = p[row * side + col];
                p[row * side + col + half] = value;
                p[(row + half) * side + col] = value;
                p[(row + half) * side + col + half] = -value;
            }
}

/* |got - exact| / |exact|, in the Euclidean norm. */
static inline double relative_error(const float *got, const float *exact, int count) {
    double noise = 0, signal = 0;
    for (int i = 0; i < count; i++) {
        noise += pow(got[i] - exact[i], 2);
        signal += pow(exact[i], 2);
    }
    return sqrt(noise / signal);
}

/* y = x * transpose(w) in plain f32, for x [rows, in] and w [out, in]. */
static inline void linear_f32(const float *x, const float *w, float *y, int rows, int out, int in) {
    for (int row = 0; row < rows; row++)
        for (int col = 0; col < out; col++) {
            float sum = 0;
            for (int k = 0; k < in; k++) sum += x[row * in + k] * w[col * in + k];
            y[row * out + col] = sum;
        }
}

#endif
