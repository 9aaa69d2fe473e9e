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
    for (int i = 0; block_format_at(i); i++)
        if (formats[i].type == type) return &formats[i];
    return NULL;
}

/* A block of ggml's holds its scales and then its codes. 4-bit codes come in runs: byte j of a run
 * of n bytes has element j in its low half and element j + n in its high half. */
typedef struct block_layout {
    int scale_bytes, code_bytes;
    int run_bytes; /* 0 for 8-bit codes */
    uint16_t flip; /* Q4_0 stores code + 8, which is two's complement with the top bit flipped */
} block_layout;

#define Q4_0_LAYOUT (block_layout){2, 16, 16, 0x8888}
#define Q8_0_LAYOUT (block_layout){2, 32, 0, 0}
#define MXFP4_LAYOUT (block_layout){1, 16, 16, 0}
#define NVFP4_LAYOUT (block_layout){4, 32, 8, 0}

/* Sixteen bytes of codes, as eight little-endian pairs. */
typedef uint16_t byte_pairs __attribute__((vector_size(16)));
/* One byte of each pair. */
typedef uint8_t single_bytes __attribute__((vector_size(8)));

/* Two bytes of a run hold elements j, j + n, j + 1 and j + n + 1. With the middle two exchanged,
 * each byte holds neighbours, as lanequant's do. Doing it again undoes it. */
ALWAYS_INLINE byte_pairs exchange_nibbles(block_layout layout, byte_pairs pairs) {
    byte_pairs difference = (pairs ^ pairs >> 4) & 0x00F0;
    return pairs ^ difference ^ difference << 4 ^ layout.flip;
}

/* After the exchange, the pairs' low bytes make the first half of a run, and their high bytes the
 * second. */
ALWAYS_INLINE void split_16_bytes(block_layout layout, const uint8_t *runs, uint8_t *codes) {
    byte_pairs pairs;
    memcpy(&pairs, runs, sizeof pairs);
    pairs = exchange_nibbles(layout, pairs);
    single_bytes low = __builtin_convertvector(pairs, single_bytes);
    single_bytes high = __builtin_convertvector(pairs >> 8, single_bytes);
    for (int at = 0, half = layout.run_bytes / 2; at < 8; at += half) {
        memcpy(codes + 2 * at, (uint8_t *)&low + at, half);
        memcpy(codes + 2 * at + half, (uint8_t *)&high + at, half);
    }
}

ALWAYS_INLINE void join_16_bytes(block_layout layout, const uint8_t *codes, uint8_t *runs) {
    single_bytes low, high;
    for (int at = 0, half = layout.run_bytes / 2; at < 8; at += half) {
        memcpy((uint8_t *)&low + at, codes + 2 * at, half);
        memcpy((uint8_t *)&high + at, codes + 2 * at + half, half);
    }
    byte_pairs pairs =
        __builtin_convertvector(low, byte_pairs) | __builtin_convertvector(high, byte_pairs) << 8;
    pairs = exchange_nibbles(layout, pairs);
    memcpy(runs, &pairs, sizeof pairs);
}

ALWAYS_INLINE void split(block_layout layout, const uint8_t *from, uint8_t *codes, uint8_t *scales,
                         int64_t blocks) {
    for (; blocks > 0; blocks--, scales += layout.scale_bytes) {
        memcpy(scales, from, layout.scale_bytes);
        from += layout.scale_bytes;
        for (int done = 0; done < layout.code_bytes; done += 16, from += 16, codes += 16) {
            if (layout.run_bytes)
                split_16_bytes(layout, from, codes);
            else
                memcpy(codes, from, 16);
        }
    }
}

ALWAYS_INLINE void join(block_layout layout, const uint8_t *codes, const uint8_t *scales,
                        uint8_t *to, int64_t blocks) {
    for (; blocks > 0; blocks--, scales += layout.scale_bytes) {
        memcpy(to, scales, layout.scale_bytes);
        to += layout.scale_bytes;
        for (int done = 0; done < layout.code_bytes; done += 16, to += 16, codes += 16) {
            if (layout.run_bytes)
                join_16_bytes(layout, codes, to);
            else
                memcpy(to, codes, 16);
        }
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
    default: /* FP8, which has no blocks */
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
