/* Turning a row of sums into outputs. lq_epilogue in panels.h has the formula. */
#ifndef LQ_KERNELS_PRODUCTS_EPILOGUE_H
#define LQ_KERNELS_PRODUCTS_EPILOGUE_H

#include "codecs/vector.h"
#include "kernels/products/panels.h"

INLINE bool finish_as(lq_type type, lq_epilogue e) {
    floats zero_if_finite = {0}; /* 0 times infinity or NaN is NaN */
    for (int64_t at = 0; at < e.count; at += BATCH) {
        prefetch((uintptr_t)e.later_y + bytes_of(type, at), bytes_of(type, BATCH));
        floats f;
        UNROLLED_FOR (int64_t i = 0; i < 4; i++) {
            const int64_t col = at + i * LANES;
            f.v[i] = f32_load(e.sums + col);
            if (e.more_sums) f.v[i] += f32_load(e.more_sums + col);
            f.v[i] *= f32_splat(e.factor);
            zero_if_finite.v[i] += f.v[i] * f32_splat(0);
            if (e.scales) f.v[i] *= f32_load(e.scales + bytes_of(LQ_F32, col));
            if (e.bias) f.v[i] += f32_load(e.bias + col);
        }
        _Alignas(VECTOR_BYTES) uint8_t last[BATCH * sizeof(float)];
        uint8_t *target = e.y + bytes_of(type, at);
        const bool is_whole = e.count - at >= BATCH;
        store_floats(type, is_whole ? target : last, f);
        if (!is_whole) memcpy(target, last, (size_t)bytes_of(type, e.count - at));
    }
    return !any_nan(zero_if_finite);
}

static bool finish(const lq_epilogue *e) {
    if (e->type == LQ_F16) return finish_as(LQ_F16, *e);
    if (e->type == LQ_BF16) return finish_as(LQ_BF16, *e);
    return finish_as(LQ_F32, *e);
}

#endif
