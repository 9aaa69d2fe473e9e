/* Turning rows of scales, biases and activations into the f32 that the products work in. */
#ifndef LQ_KERNELS_PRODUCTS_WIDEN_H
#define LQ_KERNELS_PRODUCTS_WIDEN_H

#include "codecs/vector.h"
#include "kernels/products/strips.h"

static void repeat(const float *values, int64_t count, float *to) {
    for (int64_t i = 0; i < count; i++) {
        f32_store(to + i * NR, f32_splat(values[i]));
        f32_store(to + i * NR + LANES, f32_splat(values[i]));
    }
}

INLINE void widen_from(lq_type type, const uint8_t *from, int64_t count, float *to) {
    _Alignas(VECTOR_BYTES) uint8_t padded[BATCH * sizeof(float)];
    for (int64_t at = 0; at < count; at += BATCH) {
        const uint8_t *source = from + bytes_of(type, at);
        if (count - at < BATCH) {
            memset(padded, 0, (size_t)bytes_of(type, BATCH));
            source = memcpy(padded, source, (size_t)bytes_of(type, count - at));
        }
        store_floats(LQ_F32, (uint8_t *)(to + at), load_batch(type, source));
    }
}

static void widen(lq_type type, const uint8_t *from, int64_t count, float *to) {
    switch (type) {
    case LQ_F32: widen_from(LQ_F32, from, count, to); break;
    case LQ_F16: widen_from(LQ_F16, from, count, to); break;
    case LQ_BF16: widen_from(LQ_BF16, from, count, to); break;
    case LQ_E4M3: widen_from(LQ_E4M3, from, count, to); break;
    case LQ_E5M2: widen_from(LQ_E5M2, from, count, to); break;
    case LQ_HIF8: widen_from(LQ_HIF8, from, count, to); break;
    case LQ_E2M1: widen_from(LQ_E2M1, from, count, to); break;
    case LQ_E8M0: widen_from(LQ_E8M0, from, count, to); break;
    case LQ_INT8: widen_from(LQ_INT8, from, count, to); break;
    case LQ_INT4: widen_from(LQ_INT4, from, count, to); break;
    default: __builtin_trap();
    }
}

static void subtract(const lq_x_row *codes, float *values) {
    lq_block_cursor blocks = codes->blocks;
    float scale = 0;
    for (int64_t at = 0; at < codes->cols; at += BATCH) {
        const floats q = load_int8(codes->values + at);
        UNROLLED_FOR (int64_t i = 0; i < 4; i++) {
            const int64_t col = at + i * LANES;
            if (col % LONG_RUN == 0 && col < codes->cols)
                scale = codes->scales[next_block(&blocks)];
            f32_store(values + col, f32_fma(q.v[i], f32_splat(-scale), f32_load(values + col)));
        }
    }
}

#endif
