/* Requests to the compiler that vector code relies on. */
#ifndef LQ_SIMD_COMPILER_H
#define LQ_SIMD_COMPILER_H

/* For a function that must be compiled with its arguments as constants. */
#if defined(LQ_SANITIZED) /* where instrumenting every copy would take minutes */
#define INLINE static inline __attribute__((unused))
#else
#define INLINE static inline __attribute__((always_inline))
#endif

/* A `for` over a few vectors, which must be unrolled so that they stay in registers. On a CPU
 * without vector registers, unrolling would only make the build slow. */
#if defined(LQ_SANITIZED) || defined(__riscv) || (defined(__s390__) && !defined(__VX__))
#define UNROLLED_FOR for
#elif defined(__clang__)
/* Given a count, clang would unroll a function's loops before it knows their lengths, which takes
 * minutes. This form waits for them, and leaves a loop alone if its length is never known. */
#define UNROLLED_FOR _Pragma("clang loop unroll(full)") for
#else
#define UNROLLED_FOR _Pragma("GCC unroll 16") for
#endif

/* For a function whose large arrays must not add to its caller's frame. */
#define OWN_STACK_FRAME static __attribute__((noinline))

enum { IS_BIG_ENDIAN = __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ };

#define RARELY(condition) __builtin_expect_with_probability(!!(condition), 0, 0.999)

#endif
