#include "stream/tally.h"

#include <math.h>

#include "io/console.h"

enum { CHUNK = 4096, LANES = 16 };

static int64_t element_count(const lq_tensor *values) {
    return lq_tensor_bytes(values) * 8 / lq_type_bits(values->type);
}

static int chunk_length(int64_t left) { return left < CHUNK ? (int)left : CHUNK; }

/* `count` elements as f32, in place or in the buffer. */
static const float *widen(const lq_context *context, const lq_tensor *values, int64_t first,
                          int count, float buffer[CHUNK]) {
    const void *start = (const char *)values->data + first * lq_type_bits(values->type) / 8;
    if (values->type == LQ_F32) return start;
    lq_tensor x = lq_vector(start, values->type, count), y = lq_vector(NULL, LQ_F32, count);
    y.data = buffer;
    lq_error error;
    if (lq_cast(context, &x, &y, NULL, &error)) die("%s", error.message);
    return buffer;
}

/* Nearly all tensors pass this, which is several times faster than counting. */
static bool is_finite_float(const lq_context *context, const lq_tensor *values) {
    float amax = 0;
    lq_tensor result = lq_vector(&amax, LQ_F32, 1);
    return lq_amax(context, values, &result, NULL) == LQ_OK && isfinite(amax);
}

void count_nonfinite(tally *sums, const lq_context *context, const lq_tensor *values) {
    if (is_finite_float(context, values)) return;
    float buffer[CHUNK];
    for (int64_t first = 0, total = element_count(values); first < total; first += CHUNK) {
        int count = chunk_length(total - first), nans = 0, infinities = 0;
        const float *x = widen(context, values, first, count, buffer);
        for (int i = 0; i < count; i++) {
            nans += x[i] != x[i];
            infinities += fabsf(x[i]) == INFINITY;
        }
        sums->nans += nans;
        sums->infinities += infinities;
    }
}

static void add_carefully(tally *sums, const float *x, const float *y, int count) {
    for (int i = 0; i < count; i++) {
        bool same = x[i] == y[i] || (isnan(x[i]) && isnan(y[i]));
        double error = same ? 0 : fabs((double)x[i] - y[i]);
        if (isnan(error)) error = INFINITY;
        double signal = isfinite(x[i]) ? (double)x[i] * x[i] : 0;
        add_tally(sums, &(tally){signal, error * error, error, isnan(x[i]) != 0, isinf(x[i]) != 0});
    }
}

/* Sums in f32 lanes, which compilers vectorise. Adds nothing and returns false if a value is not
 * finite, or so large or small that its square may not have survived. */
static bool add_quickly(tally *sums, const float *x, const float *y, int count) {
    float signal[LANES] = {0}, noise[LANES] = {0}, max_error[LANES] = {0};
    for (int i = 0; i < count; i += LANES) {
        for (int lane = 0; lane < LANES; lane++) {
            float value = x[i + lane], error = fabsf(value - y[i + lane]);
            signal[lane] += value * value;
            noise[lane] += error * error;
            max_error[lane] = max_error[lane] > error ? max_error[lane] : error;
        }
    }
    tally part = {0};
    for (int lane = 0; lane < LANES; lane++)
        add_tally(&part, &(tally){signal[lane], noise[lane], max_error[lane], 0, 0});
    bool tiny = part.signal < 0x1p-100 || (part.max_error > 0 && part.max_error < 0x1p-50);
    if (tiny || !isfinite(part.signal + part.noise)) return false;
    add_tally(sums, &part);
    return true;
}

void add_differences(tally *sums, const lq_context *context, const lq_tensor *values,
                     const lq_tensor *others) {
    float buffers[2][CHUNK];
    for (int64_t first = 0, total = element_count(values); first < total; first += CHUNK) {
        int count = chunk_length(total - first), done = count / LANES * LANES;
        const float *x = widen(context, values, first, count, buffers[0]);
        const float *y = widen(context, others, first, count, buffers[1]);
        if (!add_quickly(sums, x, y, done)) done = 0;
        add_carefully(sums, x + done, y + done, count - done);
    }
}

void add_tally(tally *sums, const tally *part) {
    sums->signal += part->signal;
    sums->noise += part->noise;
    if (part->max_error > sums->max_error) sums->max_error = part->max_error;
    sums->nans += part->nans;
    sums->infinities += part->infinities;
}

double relative_error(const tally *sums) {
    return sums->noise == 0 ? 0 : sqrt(sums->noise / sums->signal);
}

double snr_decibels(const tally *sums) { return -20 * log10(relative_error(sums)); }
