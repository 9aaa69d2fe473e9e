/* A tier is one set of instruction-set flags. Each source in kernels/ is compiled once per tier,
 * with one of LQ_PORTABLE, LQ_AVX2, LQ_AVX512 and LQ_NEON defined. LQ_VBMI adds to LQ_AVX512.
 *
 * PER_TIER(name) adds the tier to the name of a function that other files call. A tier that adds to
 * another borrows some of its code, which it names with PER_BASE_TIER.
 *
 * The products have more tiers than these, so kernels/meson.build gives them their names: LQ_TIER
 * is the tier as a string, and LQ_DESCRIPTORS names the table that the file defines. */
#ifndef LQ_SIMD_TIER_H
#define LQ_SIMD_TIER_H

#if defined(LQ_PORTABLE)
#define PER_BASE_TIER(name) name##_portable
#define BASE_TIER_NAME "portable"
#elif defined(LQ_AVX2)
#define PER_BASE_TIER(name) name##_avx2
#define BASE_TIER_NAME "avx2"
#elif defined(LQ_AVX512)
#define PER_BASE_TIER(name) name##_avx512
#define BASE_TIER_NAME "avx512"
#elif defined(LQ_NEON)
#define PER_BASE_TIER(name) name##_neon
#define BASE_TIER_NAME "neon"
#else
#error "no tier is selected"
#endif

#if defined(LQ_VBMI)
#define PER_TIER(name) name##_avx512_vbmi
#define TIER_NAME "avx512_vbmi"
#else
#define PER_TIER(name) PER_BASE_TIER(name)
#define TIER_NAME BASE_TIER_NAME
#endif

#endif
