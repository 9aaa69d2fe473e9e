#include "dispatch/cpu.h"

#include <stdatomic.h>

#if defined(LQ_HAVE_AVX2) || defined(LQ_HAVE_AVX512)
#include <cpuid.h>

/* The registers that the operating system saves, as bits of XCR0. */
enum { SAVES_AVX = 0x06, SAVES_AVX512 = 0xE6 };

typedef struct {
    unsigned eax, ebx, ecx, edx;
} cpuid_leaf;

/* All zeros for a leaf that the CPU lacks. */
static cpuid_leaf read_leaf(unsigned leaf, unsigned subleaf) {
    cpuid_leaf found = {0};
    (void)__get_cpuid_count(leaf, subleaf, &found.eax, &found.ebx, &found.ecx, &found.edx);
    return found;
}

static unsigned saved_registers(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

static bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

/* The compiler's __builtin_cpu_supports finds nothing on CPUs of makers that it doesn't know. */
static unsigned detect(void) {
    if (!has_all(read_leaf(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return 0;
    const unsigned saved = saved_registers();
    const cpuid_leaf extended = read_leaf(7, 0);
    const unsigned newest = extended.eax >= 1 ? read_leaf(7, 1).eax : 0;
    if (!has_all(saved, SAVES_AVX) || !(extended.ebx & bit_AVX2)) return 0;

    /* No bit tells how quick something is, so those choices go by the maker. */
    const unsigned maker = read_leaf(0, 0).ebx;
    unsigned features = maker == signature_INTEL_ebx ? CPU_FAST_FANS : 0;
#if defined(LQ_HAVE_AVX2)
    features |= CPU_AVX2 | (newest & bit_AVXVNNI ? CPU_AVX_VNNI : 0);
#endif
#if defined(LQ_HAVE_AVX512)
    if (!has_all(saved, SAVES_AVX512) ||
        !has_all(extended.ebx, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL))
        return features;

    features |= CPU_AVX512;
    if (extended.ecx & bit_AVX512VBMI) features |= CPU_AVX512_VBMI;
    if (extended.ecx & bit_AVX512VNNI) features |= CPU_AVX512_VNNI;
    if (newest & bit_AVX512BF16) features |= CPU_AVX512_BF16;
    if (has_all(features, CPU_AVX512_VBMI | CPU_AVX512_BF16) && maker == signature_AMD_ebx)
        features |= CPU_FAST_BF16;
#endif
    return features;
}

#elif defined(LQ_HAVE_NEON) && defined(__linux__)
#include <sys/auxv.h>

static unsigned detect(void) {
    if (!(getauxval(AT_HWCAP) & HWCAP_ASIMDDP)) return CPU_NEON;
    return CPU_NEON | CPU_NEON_DOTPROD | (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? CPU_NEON_I8MM : 0);
}

#elif defined(LQ_HAVE_NEON) && defined(__APPLE__)
#include <sys/sysctl.h>

/* Older systems don't know the names of newer features. */
static bool has_feature(const char *name) {
    int value = 0;
    size_t size = sizeof value;
    return sysctlbyname(name, &value, &size, NULL, 0) == 0 && value;
}

static unsigned detect(void) {
    if (!has_feature("hw.optional.arm.FEAT_DotProd")) return CPU_NEON;
    return CPU_NEON | CPU_NEON_DOTPROD |
           (has_feature("hw.optional.arm.FEAT_I8MM") ? CPU_NEON_I8MM : 0);
}

#elif defined(LQ_HAVE_NEON) && defined(__ARM_FEATURE_MATMUL_INT8)
static unsigned detect(void) { return CPU_NEON | CPU_NEON_DOTPROD | CPU_NEON_I8MM; }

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
