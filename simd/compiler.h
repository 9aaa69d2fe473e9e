/* Requests to the compiler that vector code relies on. */
#ifndef LQ_SIMD_COMPILER_H
#define LQ_SIMD_COMPILER_H

/* For a function that must be compiled with its arguments as constants. */
#if defined(LQ_SANITIZED) /* where instrumenting every copy would take minutes */
#define INLINE static inline __attribute__((unused))
#else
#define INLINE static inline __attribute__((always_inline))
#endif

/* For a short loop over vectors, which must be unrolled to stay in registers. On a CPU without
 * vector registers, unrolling would only make the build slow. */
#if defined(LQ_SANITIZED) || defined(__riscv) || (defined(__s390__) && !defined(__VX__))
#define UNROLLED
#elif defined(__clang__)
/* Given a count, clang would also unroll a function's loops before it knows their lengths, which takes
 * minutes. This form waits for them, and leaves a loop alone if its length is never known. */
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

/* For a function whose large arrays must not add to its caller's frame. */
#define OWN_STACK_FRAME static __attribute__((noinline))

#define RARELY(condition) __builtin_expect_with_probability(!!(condition), 0, 0.999)

#endif
