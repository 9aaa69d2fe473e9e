#include "dispatch/matrix.h"

const lq_gemm_kernels *lq_gemm_kernels_for(const lq_runner *runner) {
#if defined(LQ_HAVE_X86)
    if (runner->features & CPU_AVX512) return &lq_gemm_avx512;
    if (runner->features & CPU_AVX2) return &lq_gemm_avx2;
#elif defined(LQ_HAVE_NEON)
    if (runner->features & CPU_NEON) return &lq_gemm_neon;
#endif
    (void)runner;
    return &lq_gemm_portable;
}

const lq_strip_kernels *lq_strip_kernels_for(const lq_runner *runner) {
#if defined(LQ_HAVE_X86)
    if (runner->features & CPU_AVX512_VBMI) return &lq_strip_avx512_vbmi;
    if (runner->features & CPU_AVX512) return &lq_strip_avx512;
    if (runner->features & CPU_AVX2) return &lq_strip_avx2;
#elif defined(LQ_HAVE_NEON)
    if (runner->features & CPU_NEON) return &lq_strip_neon;
#endif
    (void)runner;
    return &lq_strip_portable;
}

const lq_strip_kernels *lq_bf16_strip_kernels_for(const lq_runner *runner) {
#if defined(LQ_HAVE_X86)
    if ((runner->features & CPU_AVX512_VBMI) && (runner->features & CPU_AVX512_BF16))
        return &lq_bf16_strip_avx512;
#endif
    (void)runner;
    return NULL;
}

const lq_dot_kernels *lq_dot_kernels_for(const lq_runner *runner, bool both_int4) {
#if defined(LQ_HAVE_X86)
    if (runner->features & CPU_AVX512_VNNI) return &lq_dot_avx512_vnni;
    if (runner->features & CPU_AVX512) return both_int4 ? &lq_dot_avx512_int4 : &lq_dot_avx512;
    if (runner->features & CPU_AVX_VNNI) return &lq_dot_avx2_vnni;
    if (runner->features & CPU_AVX2) return both_int4 ? &lq_dot_avx2_int4 : &lq_dot_avx2;
#elif defined(LQ_HAVE_NEON)
    if (runner->features & CPU_NEON_DOTPROD) return &lq_dot_neon_dotprod;
    if (runner->features & CPU_NEON) return &lq_dot_neon;
#endif
    (void)runner;
    (void)both_int4;
    return &lq_dot_portable;
}

const lq_dot_kernels *lq_bf16_dot_kernels_for(const lq_runner *runner) {
#if defined(LQ_HAVE_X86)
    if (runner->features & CPU_FAST_BF16) return &lq_bf16_dot_avx512;
#endif
    (void)runner;
    return NULL;
}

int lq_panel_count(lq_panel_shape shape, int64_t cols) {
    return (int)divide_up(cols, shape.lanes * shape.vectors);
}

lq_panel lq_panel_at(lq_panel_shape shape, int64_t cols, int index) {
    int vectors = (int)divide_up(cols, shape.lanes), count = lq_panel_count(shape, cols);
    int first = vectors * index / count, end = vectors * (index + 1) / count;
    return (lq_panel){first * shape.lanes, (end - first) * shape.lanes};
}

size_t lq_workspace_size(const lq_runner *runner, size_t shared, size_t slot) {
    size_t size;
    if (__builtin_mul_overflow(slot, runner->threads, &size) ||
        __builtin_add_overflow(size, CACHE_LINE + shared, &size))
        return SIZE_MAX;
    return size;
}

int64_t lq_useful_tasks(const lq_runner *runner, int64_t rows, int64_t cols, int64_t depth) {
    enum { LEAST_WORK = 1 << 19 }; /* about the cost of waking a thread */
    int64_t work;
    if (__builtin_mul_overflow(rows, cols, &work) || __builtin_mul_overflow(work, depth, &work))
        return runner->threads;
    return max_i64(min_i64(work / LEAST_WORK, runner->threads), 1);
}
