#include "dispatch/attention/call.h"

// clang-format off
const lq_tier lq_decoder_tiers[] = {
    ON_AVX512(CPU_AVX512_VBMI, lq_decoders_avx512_vbmi)
    BASE_TIERS(lq_decoders)};

const lq_tier lq_attention_tiers[] = {
    ON_AVX512(CPU_AVX512_VNNI, &lq_attention_avx512_vnni)
    ON_AVX2(CPU_AVX_VNNI, &lq_attention_avx2_vnni)
    BASE_TIERS(lq_attention)};

const lq_tier lq_direct_tiers[] = {
    ON_AVX512(CPU_AVX512_VBMI | CPU_AVX512_VNNI, &lq_direct_avx512)
    {0}};
// clang-format on
