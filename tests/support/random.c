#include "support/random.h"

#include <float.h>
#include <math.h>

static uint64_t state;

void seed(uint64_t value) { state = value; }

/* SplitMix64 */
uint64_t random_bits(void) {
    uint64_t z = state += 0x9E3779B97F4A7C15u;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
    z = (z ^ z >> 27) * 0x94D049BB133111EBu;
    return z ^ z >> 31;
}

float random_f32(int least_exponent, int greatest_exponent) {
    double mantissa = (double)between(1 << 23, (1 << 24) - 1);
    return (float)ldexp(mantissa, (int)between(least_exponent, greatest_exponent) - 23);
}

/* The product of two uniform numbers, in [-1, 1]. */
static double peaked(void) {
    uint64_t bits = random_bits();
    return (double)((int64_t)(int32_t)bits * (int64_t)(bits >> 43)) * 0x1p-52;
}

static void fill_peaked(const lq_tensor *t, int64_t first, int64_t end, double range) {
    for (int64_t i = first; i < end; i++) put(t, i, peaked() * range);
}

void fill_bytes(const lq_tensor *t) {
    for (int64_t i = 0; i < rows_of(t) * row_bytes(t); i++) ((uint8_t *)t->data)[i] = random_bits();
}

/* Any codes and sub-factors, with scales that are finite and not too far apart. */
static void fill_blocks(const lq_tensor *t) {
    const gguf_block form = gguf_block_of(t->type);
    fill_bytes(t);
    for (int64_t i = 0; i < count_of(t) / form.elements; i++) {
        uint8_t *block = (uint8_t *)t->data + i * form.bytes;
        FOR_EACH (int, at, form.d_at, form.min_at)
            if (at >= 0) put(&(lq_tensor){.data = block + at, .type = LQ_F16}, 0, peaked() / 64);
        if (t->type == LQ_GGUF_MXFP4) block[0] = between(118, 125);
    }
}

void fill_ordinary(const lq_tensor *t, int exponent) {
    int64_t count = count_of(t);
    if (is_gguf(t->type))
        fill_blocks(t);
    else if (t->type == LQ_E8M0)
        for (int64_t i = 0; i < count; i++) put_bits(t, i, 127 + exponent - below(4));
    else if (bits_of(t->type) <= 8)
        fill_peaked(t, 0, count, 1.5 * largest_value(t->type));
    else
        fill_peaked(t, 0, count, ldexp(1, exponent));
}

static void fill_awkward_run(const lq_tensor *t, int64_t first, int64_t end) {
    enum { ZEROS, TIES, ANY_BITS, ANY_EXPONENT, TINY, KINDS };
    int kind = (int)below(KINDS);
    if (kind == ANY_EXPONENT || kind == TINY) {
        int64_t exponent = t->type == LQ_F16 ? between(-24, kind == TINY ? -12 : 16)
                                             : between(-140, kind == TINY ? -110 : 128);
        if (t->type != LQ_E8M0) fill_peaked(t, first, end, ldexp(1, (int)exponent));
        return;
    }
    for (int64_t i = first; i < end; i++) {
        if (kind == ZEROS) put(t, i, one_in(4) ? -0.0 : 0.0);
        if (kind == TIES) put(t, i, (double)between(-56, 56) / 4);
        if (kind == ANY_BITS) put_bits(t, i, random_bits());
    }
}

void fill_awkward(const lq_tensor *t) {
    fill_ordinary(t, (int)between(-3, 7));
    int64_t count = count_of(t);
    if (count == 0 || one_in(2)) return;
    for (int64_t runs = between(1, 6); runs > 0; runs--) {
        int64_t first = below(count);
        fill_awkward_run(t, first, first + below(least(count - first, 1 + count / 3)) + 1);
    }
    for (int64_t spots = below(4); spots > 0 && t->type != LQ_E8M0; spots--) {
        int64_t i = below(count);
        put(t, i, PICK_REAL(NAN, INFINITY, -INFINITY, FLT_MAX, -65504, 0x1p-149f, 0x1p-133f, -0.f));
    }
}
