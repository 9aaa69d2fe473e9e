/* What this CPU and its operating system can run. */
#ifndef LQ_DISPATCH_CPU_H
#define LQ_DISPATCH_CPU_H

#include <stdbool.h>

enum lq_cpu_feature {
    CPU_AVX2 = 1 << 0, /* with FMA and F16C */
    CPU_AVX_VNNI = 1 << 1,
    CPU_AVX512 = 1 << 2, /* F, BW, DQ and VL */
    CPU_AVX512_VBMI = 1 << 3,
    CPU_AVX512_VNNI = 1 << 4,
    CPU_AVX512_BF16 = 1 << 5,
    CPU_FAST_BF16 = 1 << 6, /* VBMI, and a bf16 dot product as quick as one multiply-add */
    CPU_NEON = 1 << 7,
    CPU_NEON_DOTPROD = 1 << 8,
    CPU_NEON_I8MM = 1 << 9,
    CPU_FAST_FANS = 1 << 10 /* memory is quickest when prefetched in fans; see simd/cache.h */
};

/* A set of lq_cpu_feature, limited to the back ends in this build. */
unsigned lq_cpu_features(void);

/* Fans change no result. The portable kernels have none. */
static inline bool has_fast_fans(void) { return lq_cpu_features() & CPU_FAST_FANS; }

#endif
