/* Switching a thread to IEEE defaults (nearest even, subnormals kept, no traps) and back. Compilers
 * move arithmetic across these freely, so only an opaque call may stand between them. */
#ifndef LQ_DISPATCH_FP_MODE_H
#define LQ_DISPATCH_FP_MODE_H

#if defined(__x86_64__)
#include <xmmintrin.h>

typedef unsigned fp_mode;

/* Writing MXCSR stalls the pipeline, so it is skipped where it would change nothing. */
static inline fp_mode enter_default_fp_mode(void) {
    enum { DEFAULT = 0x1F80, STICKY_FLAGS = 0x3F };
    fp_mode saved = _mm_getcsr();
    if ((saved & ~(unsigned)STICKY_FLAGS) != DEFAULT) _mm_setcsr(DEFAULT);
    return saved;
}

static inline void restore_fp_mode(const fp_mode *saved) {
    if (_mm_getcsr() != *saved) _mm_setcsr(*saved);
}

#elif defined(__aarch64__)
#include <stdint.h>

typedef struct {
    uint64_t control, status;
} fp_mode;

static inline fp_mode enter_default_fp_mode(void) {
    fp_mode saved;
    __asm__ volatile("mrs %0, fpcr\n\tmrs %1, fpsr" : "=r"(saved.control), "=r"(saved.status));
    if (saved.control) __asm__ volatile("msr fpcr, xzr" ::: "memory");
    return saved;
}

static inline void restore_fp_mode(const fp_mode *saved) {
    if (saved->control) __asm__ volatile("msr fpcr, %0" ::"r"(saved->control) : "memory");
    __asm__ volatile("msr fpsr, %0" ::"r"(saved->status) : "memory");
}

#else
#include <fenv.h>

typedef fenv_t fp_mode;

static inline fp_mode enter_default_fp_mode(void) {
    fp_mode saved;
    fegetenv(&saved);
    fesetenv(FE_DFL_ENV);
    return saved;
}

static inline void restore_fp_mode(const fp_mode *saved) { fesetenv(saved); }
#endif

#endif
