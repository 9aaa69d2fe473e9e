#include "dispatch/registry.h"

// clang-format off
const lq_tier lq_elementwise_tiers[] = {
    ON_AVX512(CPU_AVX512_VBMI, &lq_kernels_avx512_vbmi)
    BASE_TIERS(lq_kernels)};

const lq_tier lq_search_tiers[] = {BASE_TIERS(lq_search)};

const lq_tier lq_feedback_tiers[] = {BASE_TIERS(lq_feedback)};

const lq_tier lq_flat_tiers[] = {BASE_TIERS(lq_flat)};

const lq_tier lq_flat_pair_tiers[] = {
    ON_AVX512(CPU_FAST_BF16, &lq_flat_pairs_avx512)
    {0}};

const lq_tier lq_panel_tiers[] = {BASE_TIERS(lq_panels)};

const lq_tier lq_integer_tiers[] = {
    ON_AVX512(CPU_AVX512_VNNI, lq_integer_avx512_vnni)
    ON_AVX2(CPU_AVX_VNNI, lq_integer_avx2_vnni)
    ON_NEON(CPU_NEON_I8MM, lq_integer_neon_i8mm)
    ON_NEON(CPU_NEON_DOTPROD, lq_integer_neon_dotprod)
    BASE_TIERS(lq_integer)};

const lq_tier lq_float_tiers[] = {
    ON_AVX512(CPU_AVX512_VBMI, lq_float_avx512_vbmi)
    BASE_TIERS(lq_float)};

const lq_tier lq_bf16_pair_tiers[] = {
    ON_AVX512(CPU_FAST_BF16, lq_bf16_pairs_avx512)
    {0}};

const lq_tier lq_gemv_integer_tiers[] = {
    ON_AVX512(CPU_AVX512_VNNI, &lq_gemv_integer_avx512_vnni)
    ON_AVX2(CPU_AVX_VNNI, &lq_gemv_integer_avx2_vnni)
    ON_NEON(CPU_NEON_DOTPROD, &lq_gemv_integer_neon_dotprod)
    BASE_TIERS(lq_gemv_integer)};

const lq_tier lq_gemv_float_tiers[] = {
    ON_AVX512(CPU_AVX512_VBMI, &lq_gemv_float_avx512_vbmi)
    BASE_TIERS(lq_gemv_float)};

const lq_tier lq_gemv_bf16_tiers[] = {
    ON_AVX512(CPU_AVX512_VBMI | CPU_AVX512_BF16, &lq_gemv_bf16_avx512)
    {0}};
// clang-format on
