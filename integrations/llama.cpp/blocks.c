#include "blocks.h"

#include <string.h>

#define ALWAYS_INLINE static inline __attribute__((always_inline))

static const block_format formats[] = {
    {GGML_TYPE_Q4_0, LQ_INT4, LQ_F16, 32},   {GGML_TYPE_Q8_0, LQ_INT8, LQ_F16, 32},
    {GGML_TYPE_MXFP4, LQ_E2M1, LQ_E8M0, 32}, {GGML_TYPE_NVFP4, LQ_E2M1, LQ_E4M3, 16},
    {GGML_TYPE_F8_E4M3, LQ_E4M3, LQ_F32, 0},
};

const block_format *block_format_at(int index) {
    return index < (int)(sizeof formats / sizeof *formats) ? &formats[index] : NULL;
}

const block_format *block_format_of(enum ggml_type type) {
    const block_format *format;
    for (int i = 0; (format = block_format_at(i)) && format->type != type; i++) continue;
    return format;
}

/* A block of ggml's holds its scales and then its codes. 4-bit codes come in runs: byte j of a run
 * of n bytes has element j in its low half and element j + n in its high half. */
typedef struct block_layout {
    int scale_bytes, code_bytes;
    int run_bytes; /* 0 for 8-bit codes */
    uint8_t flip;  /* Q4_0 stores code + 8, which is two's complement with the top bit flipped */
} block_layout;

#define Q4_0_LAYOUT (block_layout){2, 16, 16, 0x88}
#define Q8_0_LAYOUT (block_layout){2, 32, 0, 0}
#define MXFP4_LAYOUT (block_layout){1, 16, 16, 0}
#define NVFP4_LAYOUT (block_layout){4, 32, 8, 0}

/* Either way, two bytes exchange a nibble: the first one's high half for the second's low half. */
ALWAYS_INLINE uint8_t low_halves(uint8_t a, uint8_t b) { return (a & 15) | b << 4; }
ALWAYS_INLINE uint8_t high_halves(uint8_t a, uint8_t b) { return a >> 4 | (b & 0xF0); }

ALWAYS_INLINE void split(block_layout layout, const uint8_t *restrict from, uint8_t *restrict codes,
                         uint8_t *restrict scales, int64_t blocks) {
    int half = layout.run_bytes / 2;
    for (; blocks > 0; blocks--) {
        memcpy(scales, from, layout.scale_bytes);
        from += layout.scale_bytes;
        if (!half) memcpy(codes, from, layout.code_bytes);
        for (int run = 0; half && run < layout.code_bytes; run += layout.run_bytes) {
            for (int j = 0; j < half; j++) {
                uint8_t a = from[run + 2 * j], b = from[run + 2 * j + 1];
                codes[run + j] = low_halves(a, b) ^ layout.flip;
                codes[run + half + j] = high_halves(a, b) ^ layout.flip;
            }
        }
        from += layout.code_bytes, codes += layout.code_bytes, scales += layout.scale_bytes;
    }
}

ALWAYS_INLINE void join(block_layout layout, const uint8_t *restrict codes,
                        const uint8_t *restrict scales, uint8_t *restrict to, int64_t blocks) {
    int half = layout.run_bytes / 2;
    for (; blocks > 0; blocks--) {
        memcpy(to, scales, layout.scale_bytes);
        to += layout.scale_bytes;
        if (!half) memcpy(to, codes, layout.code_bytes);
        for (int run = 0; half && run < layout.code_bytes; run += layout.run_bytes) {
            for (int j = 0; j < half; j++) {
                uint8_t a = codes[run + j], b = codes[run + half + j];
                to[run + 2 * j] = low_halves(a, b) ^ layout.flip;
                to[run + 2 * j + 1] = high_halves(a, b) ^ layout.flip;
            }
        }
        to += layout.code_bytes, codes += layout.code_bytes, scales += layout.scale_bytes;
    }
}

void split_blocks(const block_format *format, const void *blocks, void *codes, void *scales,
                  int64_t rows, int64_t cols) {
    int64_t count = rows * cols / ggml_blck_size(format->type);
    switch (format->type) {
    case GGML_TYPE_Q4_0: split(Q4_0_LAYOUT, blocks, codes, scales, count); break;
    case GGML_TYPE_Q8_0: split(Q8_0_LAYOUT, blocks, codes, scales, count); break;
    case GGML_TYPE_MXFP4: split(MXFP4_LAYOUT, blocks, codes, scales, count); break;
    case GGML_TYPE_NVFP4: split(NVFP4_LAYOUT, blocks, codes, scales, count); break;
    default:
        memcpy(codes, blocks, rows * cols);
        for (int64_t row = 0; row < rows; row++) ((float *)scales)[row] = 1;
    }
}

void join_blocks(const block_format *format, const void *codes, const void *scales, void *blocks,
                 int64_t rows, int64_t cols) {
    int64_t count = rows * cols / ggml_blck_size(format->type);
    switch (format->type) {
    case GGML_TYPE_Q4_0: join(Q4_0_LAYOUT, codes, scales, blocks, count); break;
    case GGML_TYPE_Q8_0: join(Q8_0_LAYOUT, codes, scales, blocks, count); break;
    case GGML_TYPE_MXFP4: join(MXFP4_LAYOUT, codes, scales, blocks, count); break;
    case GGML_TYPE_NVFP4: join(NVFP4_LAYOUT, codes, scales, blocks, count); break;
    default: memcpy(blocks, codes, rows * cols);
    }
}

bool scales_mean_the_same(const block_format *format, const void *scales, int64_t count) {
    if (lq_type_bits(format->scales) != 8) return true;
    const uint8_t *bytes = scales;
    uint8_t largest = 0;
    for (int64_t i = 0; i < count; i++) largest = bytes[i] > largest ? bytes[i] : largest;
    return largest < (format->scales == LQ_E8M0 ? 0xFF : 0x7F);
}
