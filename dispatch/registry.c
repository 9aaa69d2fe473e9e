#include "dispatch/registry.h"

#include "dispatch/cpu.h"

#define BASE_TIER(tier)                                                                          \
    (lq_registry) {                                                                              \
        .elementwise = &lq_kernels_##tier, .search = &lq_search_##tier, .flat = &lq_flat_##tier, \
        .panels = &lq_panels_##tier, .integer = lq_integer_##tier, .floats = lq_float_##tier,    \
        .gemv_integer = &lq_gemv_integer_##tier, .gemv_float = &lq_gemv_float_##tier             \
    }

/* Each line improves on those before it. */
void lq_choose_kernels(unsigned features, lq_registry *r) {
    *r = BASE_TIER(portable);
#if defined(LQ_HAVE_X86)
    if (features & CPU_AVX2) *r = BASE_TIER(avx2);
    if (features & CPU_AVX_VNNI) {
        r->integer = lq_integer_avx2_vnni;
        r->gemv_integer = &lq_gemv_integer_avx2_vnni;
    }
    if (features & CPU_AVX512) *r = BASE_TIER(avx512);
    if (features & CPU_AVX512_VNNI) {
        r->integer = lq_integer_avx512_vnni;
        r->gemv_integer = &lq_gemv_integer_avx512_vnni;
    }
    if (features & CPU_AVX512_VBMI) {
        r->elementwise = &lq_kernels_avx512_vbmi;
        r->floats = lq_float_avx512_vbmi;
        r->gemv_float = &lq_gemv_float_avx512_vbmi;
    }
    if ((features & CPU_AVX512_VBMI) && (features & CPU_AVX512_BF16)) {
        r->gemv_bf16 = &lq_gemv_bf16_avx512;
        r->suits_bf16_pairs = lq_suits_bf16_pairs_avx512;
    }
    if (features & CPU_FAST_BF16) {
        r->flat_pairs = &lq_flat_pairs_avx512;
        r->bf16_pairs = lq_bf16_pairs_avx512;
    }
#elif defined(LQ_HAVE_NEON)
    if (features & CPU_NEON) *r = BASE_TIER(neon);
    if (features & CPU_NEON_DOTPROD) {
        r->integer = lq_integer_neon_dotprod;
        r->gemv_integer = &lq_gemv_integer_neon_dotprod;
    }
    if (features & CPU_NEON_I8MM) r->integer = lq_integer_neon_i8mm;
#endif
    (void)features;
}

const char *lq_registered_name(const lq_registry *r, int index) {
    const char *const names[] = {r->elementwise->name,
                                 r->search->name,
                                 r->flat->name,
                                 r->flat_pairs ? r->flat_pairs->name : NULL,
                                 r->gemv_integer->name,
                                 r->gemv_float->name,
                                 r->gemv_bf16 ? r->gemv_bf16->name : NULL};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i] && index-- == 0) return names[i];

    const lq_microkernel *const lists[] = {r->integer, r->floats, r->bf16_pairs};
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        for (const lq_microkernel *kernel = lists[i]; kernel && kernel->name; kernel++)
            if (index-- == 0) return kernel->name;
    return NULL;
}
