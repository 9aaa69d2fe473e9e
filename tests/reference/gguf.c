#include "reference/gguf.h"

#include <math.h>

#include "reference/formats.h"

gguf_block gguf_block_of(lq_type type) {
    static const gguf_block blocks[] = {
        [LQ_Q4_0] = {32, 18, 0, -1},        [LQ_Q4_1] = {32, 20, 0, 2},
        [LQ_Q5_0] = {32, 22, 0, -1},        [LQ_Q5_1] = {32, 24, 0, 2},
        [LQ_Q8_0] = {32, 34, 0, -1},        [LQ_Q2_K] = {256, 84, 80, 82},
        [LQ_Q3_K] = {256, 110, 108, -1},    [LQ_Q4_K] = {256, 144, 0, 2},
        [LQ_Q5_K] = {256, 176, 0, 2},       [LQ_Q6_K] = {256, 210, 208, -1},
        [LQ_IQ4_NL] = {32, 18, 0, -1},      [LQ_IQ4_XS] = {256, 136, 0, -1},
        [LQ_GGUF_MXFP4] = {32, 17, -1, -1}, [LQ_GGUF_NVFP4] = {64, 36, -1, -1}};
    return blocks[type];
}

static float f16_at(const uint8_t *block, int at) {
    uint16_t bits = 0x8000; /* an absent shift is -0, which changes no sum */
    if (at >= 0) memcpy(&bits, block + at, sizeof bits);
    return value_of(LQ_F16, bits);
}

/* Element i of a series in which each `half` bytes hold twice as many nibbles, the low ones first. */
static int nibble(const uint8_t *bytes, int half, int i) {
    const int byte = bytes[i / (2 * half) * half + i % half];
    return i % (2 * half) < half ? byte & 15 : byte >> 4;
}

static int two_bits(const uint8_t *bytes, int i) {
    return bytes[i / 128 * 32 + i % 32] >> i % 128 / 32 * 2 & 3;
}

static int six_bits(const uint8_t *twelve, int sub_block, bool is_min) {
    const uint8_t *own = twelve + (is_min ? 4 : 0);
    if (sub_block < 4) return own[sub_block] & 63;
    return own[sub_block - 4] >> 6 << 4 | nibble(twelve + 8, 4, sub_block - 4 + 4 * is_min);
}

static float code_value(lq_type type, const uint8_t *b, int i) {
    static const int8_t iq4[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
    switch (type) {
    case LQ_Q4_0: return nibble(b + 2, 16, i) - 8;
    case LQ_Q4_1: return nibble(b + 4, 16, i);
    case LQ_Q5_0: return nibble(b + 6, 16, i) + 16 * (b[2 + i / 8] >> i % 8 & 1) - 16;
    case LQ_Q5_1: return nibble(b + 8, 16, i) + 16 * (b[4 + i / 8] >> i % 8 & 1);
    case LQ_Q8_0: return (int8_t)b[2 + i];
    case LQ_Q2_K: return two_bits(b + 16, i);
    case LQ_Q3_K: return two_bits(b + 32, i) - (b[i % 32] >> i / 32 & 1 ? 0 : 4);
    case LQ_Q4_K: return nibble(b + 16, 32, i);
    case LQ_Q5_K: return nibble(b + 48, 32, i) + 16 * (b[16 + i % 32] >> i / 32 & 1);
    case LQ_Q6_K: return nibble(b, 64, i) + 16 * two_bits(b + 128, i) - 32;
    case LQ_IQ4_NL: return iq4[nibble(b + 2, 16, i)];
    case LQ_IQ4_XS: return iq4[nibble(b + 8, 16, i)];
    default: /* doubled, so that a scale of 2^128 can be halved; and -0 is 0 */
        return 0 + 2 * value_of(LQ_E2M1,
                                type == LQ_GGUF_MXFP4 ? nibble(b + 1, 16, i) : nibble(b + 4, 8, i));
    }
}

static float scale_of(lq_type type, const uint8_t *b, int i) {
    const float d = f16_at(b, gguf_block_of(type).d_at);
    switch (type) {
    case LQ_Q2_K: return d * (b[i / 16] & 15);
    case LQ_Q3_K:
        return d * (nibble(b + 96, 8, i / 16) + 16 * (b[104 + i / 16 % 4] >> i / 64 * 2 & 3) - 32);
    case LQ_Q4_K:
    case LQ_Q5_K: return d * six_bits(b + 4, i / 32, false);
    case LQ_Q6_K: return d * (int8_t)b[192 + i / 16];
    case LQ_IQ4_XS:
        return d * (nibble(b + 4, 1, i / 32) + 16 * (b[2 + i / 128] >> i / 32 % 4 * 2 & 3) - 32);
    case LQ_GGUF_MXFP4: return ldexpf(1, b[0] - 128);
    case LQ_GGUF_NVFP4:
        return b[i / 16] == 0x7F   ? 0
               : b[i / 16] == 0xFF ? 240
                                   : value_of(LQ_E4M3, b[i / 16] & 0x7F) / 2;
    default: return d;
    }
}

gguf_terms gguf_element(lq_type type, const uint8_t *blocks, int64_t index) {
    const gguf_block form = gguf_block_of(type);
    const uint8_t *b = blocks + index / form.elements * form.bytes;
    const int i = (int)(index % form.elements);
    float shift = f16_at(b, form.min_at);
    if (type == LQ_Q2_K) shift = -shift * (b[i / 16] >> 4);
    if (type == LQ_Q4_K || type == LQ_Q5_K) shift = -shift * six_bits(b + 4, i / 32, true);
    return (gguf_terms){code_value(type, b, i) * scale_of(type, b, i), shift};
}
