/* GGUF's block types. One formula covers them all:
 *
 *     value(code) * (scale * sub_scale) + shift * sub_shift
 *
 * A run is the 16 or 32 elements that share those factors. In the K types, a block of 256 elements
 * has one scale and shift, and each run has integer sub-factors; its shift is stored negated. In
 * the other types, each run has a scale and shift of its own, and no sub-factors. */
#ifndef LQ_CODECS_GGUF_H
#define LQ_CODECS_GGUF_H

#include "codecs/codes.h"
#include "codecs/formats.h"

/* Some bits of each of a block's numbers, from byte `at` on. The first `span` bytes hold `span`
 * numbers in their lowest bits, and the next `span` numbers above those, until they are full. */
typedef struct lq_plane {
    int at, bits, span;
} lq_plane;

typedef struct lq_gguf_format {
    lq_codes codes;
    int run;
    lq_plane low, high; /* of the codes. Most types have no high bits. */
    lq_type scale_type, shift_type;
    int scale_at, shift_at;
    /* The sub-scales and then the sub-shifts are one series of numbers. */
    int sub_bits, sub_bias;
    lq_plane sub_low, sub_high; /* absent in Q4_K and Q5_K, whose are too irregular */
} lq_gguf_format;

#define SCALE_AT(at) .scale_type = LQ_F16, .scale_at = (at)
#define SHIFT_AT(at) .shift_type = LQ_F16, .shift_at = (at)

// clang-format off
static const lq_gguf_format gguf_formats[TYPE_COUNT] = {
    [LQ_Q4_0] = {CODES_INT4, 32, {2, 4, 16}, SCALE_AT(0)},
    [LQ_Q4_1] = {CODES_UINT4, 32, {4, 4, 16}, SCALE_AT(0), SHIFT_AT(2)},
    [LQ_Q5_0] = {CODES_INT5, 32, {6, 4, 16}, {2, 1, 1}, SCALE_AT(0)},
    [LQ_Q5_1] = {CODES_UINT5, 32, {8, 4, 16}, {4, 1, 1}, SCALE_AT(0), SHIFT_AT(2)},
    [LQ_Q8_0] = {CODES_INT8, 32, {2, 8, 16}, SCALE_AT(0)},
    [LQ_Q2_K] = {CODES_UINT2, 16, {16, 2, 32}, SCALE_AT(80), SHIFT_AT(82),
                 .sub_bits = 4, .sub_low = {0, 4, 16}},
    [LQ_Q3_K] = {CODES_INT3, 16, {32, 2, 32}, {0, 1, 32}, SCALE_AT(108),
                 .sub_bits = 6, .sub_bias = 32, .sub_low = {96, 4, 8}, .sub_high = {104, 2, 4}},
    [LQ_Q4_K] = {CODES_UINT4, 32, {16, 4, 32}, SCALE_AT(0), SHIFT_AT(2), .sub_bits = 6},
    [LQ_Q5_K] = {CODES_UINT5, 32, {48, 4, 32}, {16, 1, 32}, SCALE_AT(0), SHIFT_AT(2),
                 .sub_bits = 6},
    [LQ_Q6_K] = {CODES_INT6, 16, {0, 4, 64}, {128, 2, 32}, SCALE_AT(208),
                 .sub_bits = 8, .sub_low = {192, 8, 16}},
    [LQ_IQ4_NL] = {CODES_IQ4, 32, {2, 4, 16}, SCALE_AT(0)},
    /* Eight sub-scales of six bits would not fill whole words of a panel, so they count as bytes. */
    [LQ_IQ4_XS] = {CODES_IQ4, 32, {8, 4, 16}, SCALE_AT(0),
                   .sub_bits = 8, .sub_bias = 32, .sub_low = {4, 4, 1}, .sub_high = {2, 2, 1}},
    [LQ_GGUF_MXFP4] = {CODES_E2M1, 32, {1, 4, 16}, .scale_type = LQ_E8M0},
    [LQ_GGUF_NVFP4] = {CODES_E2M1, 16, {4, 4, 8}, .scale_type = LQ_E4M3},
};

/* Expands to CASE(type) for each of them, so that a switch can give each a loop of its own. */
#define FOR_EACH_GGUF_TYPE(CASE)                                                              \
    CASE(LQ_Q4_0) CASE(LQ_Q4_1) CASE(LQ_Q5_0) CASE(LQ_Q5_1) CASE(LQ_Q8_0) CASE(LQ_IQ4_NL)     \
    CASE(LQ_GGUF_MXFP4) CASE(LQ_GGUF_NVFP4) FOR_EACH_K_TYPE(CASE)
#define FOR_EACH_K_TYPE(CASE) \
    CASE(LQ_Q2_K) CASE(LQ_Q3_K) CASE(LQ_Q4_K) CASE(LQ_Q5_K) CASE(LQ_Q6_K) CASE(LQ_IQ4_XS)
// clang-format on

#undef SCALE_AT
#undef SHIFT_AT

enum { K_BLOCK = 256 };

INLINE bool has_sub_factors(lq_type type) { return gguf_formats[type].sub_bits; }

/* How many sub-scales and sub-shifts a block has in all. */
INLINE int sub_factor_count(lq_type type) {
    const lq_gguf_format *g = &gguf_formats[type];
    return g->sub_bits ? (g->shift_type ? 2 : 1) * K_BLOCK / g->run : 0;
}

/* NO_CODES for a type that is multiplied in floating point. */
INLINE lq_codes codes_of(lq_type type) {
    if (type == LQ_INT8) return CODES_INT8;
    if (type == LQ_INT4) return CODES_INT4;
    return type == LQ_E2M1 ? CODES_E2M1 : gguf_formats[type].codes;
}

#endif
