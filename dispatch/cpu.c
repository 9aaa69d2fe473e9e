#include "dispatch/cpu.h"

#include <stdatomic.h>

#if defined(LQ_HAVE_X86)
#include <cpuid.h>

static unsigned detect(void) {
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    /* The builtins also check that the OS saves the registers, but older compilers have none for
     * the rest. A host's constructor may call us before the one that sets them up. */
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_F16C)) return 0;

    unsigned features = CPU_AVX2;
    if (!__get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx)) eax = 0;
    if (eax & bit_AVXVNNI) features |= CPU_AVX_VNNI;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
        features |= CPU_AVX512;
        if (__builtin_cpu_supports("avx512vbmi")) features |= CPU_AVX512_VBMI;
        if (__builtin_cpu_supports("avx512vnni")) features |= CPU_AVX512_VNNI;
        if (eax & bit_AVX512BF16) features |= CPU_AVX512_BF16;
        if ((features & CPU_AVX512_VBMI) && (features & CPU_AVX512_BF16) && __builtin_cpu_is("amd"))
            features |= CPU_FAST_BF16;
    }
    return features;
}

#elif defined(LQ_HAVE_NEON) && defined(__linux__)
#include <sys/auxv.h>

static unsigned detect(void) {
    return CPU_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? CPU_NEON_DOTPROD : 0);
}

#elif defined(LQ_HAVE_NEON) && defined(__ARM_FEATURE_DOTPROD)
static unsigned detect(void) { return CPU_NEON | CPU_NEON_DOTPROD; }

#elif defined(LQ_HAVE_NEON)
static unsigned detect(void) { return CPU_NEON; }

#else
static unsigned detect(void) { return 0; }
#endif

unsigned lq_cpu_features(void) {
    enum { DETECTED = 1 << 30 };
    /* Threads that race here all store the same value. */
    static atomic_uint cache;
    unsigned features = atomic_load_explicit(&cache, memory_order_relaxed);
    if (!features) {
        features = detect() | DETECTED;
        atomic_store_explicit(&cache, features, memory_order_relaxed);
    }
    return features & ~(unsigned)DETECTED;
}
