#include "dispatch/attention/call.h"

// clang-format off
const lq_tier lq_cache_tiers[] = {
    ON_AVX512(CPU_AVX512_VBMI, &lq_cache_avx512_vbmi)
    BASE_TIERS(lq_cache)};

const lq_tier lq_attention_tiers[] = {
    ON_AVX512(CPU_AVX512_VNNI, &lq_attention_avx512_vnni)
    ON_AVX2(CPU_AVX_VNNI, &lq_attention_avx2_vnni)
    BASE_TIERS(lq_attention)};
// clang-format on
