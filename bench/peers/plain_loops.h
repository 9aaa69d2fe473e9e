/* The plain C peer's loops over one run of elements. */
#ifndef BENCH_PLAIN_LOOPS_H
#define BENCH_PLAIN_LOOPS_H

#include "plain_formats.h"

#define PLAIN_C "plain-c"

race_entry PER_ISA(enter_plain_matrix), PER_ISA(enter_plain_search);

/* What happens to each element between its load and its store. */
typedef enum plain_step {
    COPY,
    DIVIDE,
    DIVIDE_HYBRID,
    MULTIPLY,
    MULTIPLY_SUBTRACT, /* quant */
    ADD_MULTIPLY       /* anti_quant */
} plain_step;

/* A scale and an offset, or one of each per element if `stride` is 1. */
typedef struct plain_operands {
    const float *scale, *offset;
    int stride;
} plain_operands;

SPECIALISED float apply(plain_step step, float value, plain_operands with, int64_t i) {
    i *= with.stride;
    switch (step) {
    case DIVIDE: return value / with.scale[i];
    case DIVIDE_HYBRID: return round_hybrid(value / with.scale[i]);
    case MULTIPLY: return value * with.scale[i];
    case MULTIPLY_SUBTRACT: return value * with.scale[i] - with.offset[i];
    case ADD_MULTIPLY: return (value + with.offset[i]) * with.scale[i];
    default: return value;
    }
}

/* Keeps a loop of look-ups scalar: gcc would gather them into vectors, which is slower. */
SPECIALISED size_t scalar(size_t index) {
    __asm__("" : "+r"(index));
    return index;
}

/* The one loop behind every conversion. */
SPECIALISED void convert(lq_type from, lq_type to, plain_step step, plain_operands with,
                         const void *restrict x, void *restrict y, int64_t count) {
    const uint8_t *x_bytes = x;
    uint8_t *y_bytes = y;
    if (format_of(from).bits == 4) {
        for (int64_t i = 0; i < count / 2; i++) {
            store(to, y, 2 * i, apply(step, decode(from, x_bytes[i] & 15), with, 2 * i));
            store(to, y, 2 * i + 1, apply(step, decode(from, x_bytes[i] >> 4), with, 2 * i + 1));
        }
    } else if (format_of(to).bits == 4) {
        for (int64_t i = 0; i < count / 2; i++)
            y_bytes[i] = encode(to, apply(step, load(from, x, 2 * i), with, 2 * i)) |
                         encode(to, apply(step, load(from, x, 2 * i + 1), with, 2 * i + 1)) << 4;
    } else if (by_table(to)) { /* two loops, so that the first is vectorised */
        for (int64_t start = 0; start < count; start += 128) {
            uint16_t indices[128];
            int64_t length = up_to(count - start, 128);
            for (int64_t i = 0; i < length; i++)
                indices[i] = encode(to, apply(step, load(from, x, start + i), with, start + i));
#pragma GCC unroll 8
            for (int64_t i = 0; i < length; i++)
                y_bytes[start + i] = fp8_tables[to - LQ_E4M3].codes[scalar(indices[i])];
        }
    } else {
        for (int64_t i = 0; i < count; i++) store(to, y, i, apply(step, load(from, x, i), with, i));
    }
}

SPECIALISED void convert_run(lq_type from, lq_type to, plain_step step, float scale, const void *x,
                             void *y, int64_t count) {
    convert(from, to, step, (plain_operands){&scale, NULL, 0}, x, y, count);
}

typedef enum scale_form { F32_SCALES, E8M0_SCALES, E8M0_RECIPROCALS } scale_form;

SPECIALISED float scale_at(scale_form form, const void *scales, int64_t i) {
    if (form == F32_SCALES) return ((const float *)scales)[i];
    int32_t exponent = ((const uint8_t *)scales)[i];
    return float_of(greatest((form == E8M0_SCALES ? exponent : 254 - exponent) << 23, 1 << 22));
}

/* A row of blocks. The usual widths get loops of constant length, and blocks of 32, which are too
 * short for the widest vectors of bytes, go four at a time. */
SPECIALISED void convert_blocks(lq_type from, lq_type to, plain_step step, scale_form form,
                                const void *scales, int64_t width, const char *x, char *y,
                                int64_t cols) {
    int64_t col = 0, b = 0;
    for (; width == 128 && col + 128 <= cols; col += 128, b++)
        convert_run(from, to, step, scale_at(form, scales, b), x + bytes_of(from, col),
                    y + bytes_of(to, col), 128);
    for (; width == 32 && col + 128 <= cols; col += 128) {
        float repeated[128];
        for (float *block = repeated; block < repeated + 128; block += 32, b++)
            for (int i = 0; i < 32; i++) block[i] = scale_at(form, scales, b);
        convert(from, to, step, (plain_operands){repeated, NULL, 1}, x + bytes_of(from, col),
                y + bytes_of(to, col), 128);
    }
    for (; col < cols; col += width, b++)
        convert_run(from, to, step, scale_at(form, scales, b), x + bytes_of(from, col),
                    y + bytes_of(to, col), up_to(cols - col, width));
}

/* Converts the 256 possible bytes, and then looks each byte up. That pays if many share a scale. */
SPECIALISED void decode_by_results(lq_type from, lq_type to, float scale, const uint8_t *restrict x,
                                   char *restrict y, int64_t rows, int64_t cols, int64_t stride) {
    uint8_t bytes[256];
    _Alignas(64) char results[256 * 8];
    int64_t per_byte = format_of(from).bits == 4 ? 2 : 1, size = bytes_of(to, per_byte);
    for (int i = 0; i < 256; i++) bytes[i] = i;
    convert_run(from, to, MULTIPLY, scale, bytes, results, 256 * per_byte);
    for (; rows > 0; rows--, x += bytes_of(from, stride), y += bytes_of(to, stride)) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < cols / per_byte; i++)
            memcpy(y + i * size, results + scalar(x[i]) * size, size);
    }
}

/* The largest magnitude's bits, by an integer maximum in lanes of the type's own width. */
SPECIALISED int32_t amax_run(lq_type type, const void *x, int64_t count) {
    int32_t wide = 0;
    int16_t narrow = 0;
    for (int64_t i = 0; i < count; i++) {
        if (type == LQ_F32) {
            wide = greatest(wide, bits_of(((const float *)x)[i]) & INT32_MAX);
        } else {
            int16_t magnitude = ((const uint16_t *)x)[i] & INT16_MAX;
            narrow = magnitude > narrow ? magnitude : narrow;
        }
    }
    return type == LQ_F32 ? wide : narrow;
}

/* Left to itself, gcc unrolls so short a loop and then doesn't vectorise it. */
SPECIALISED float amax_of_16(const uint16_t *bf16) {
    int16_t largest = 0;
#pragma GCC unroll 1
    for (int i = 0; i < 16; i++) {
        int16_t magnitude = bf16[i] & INT16_MAX;
        largest = magnitude > largest ? magnitude : largest;
    }
    return decode(LQ_BF16, largest);
}

SPECIALISED int32_t amax_block(lq_type type, const void *x, int64_t count) {
    return count == 128  ? amax_run(type, x, 128)
           : count == 32 ? amax_run(type, x, 32)
                         : amax_run(type, x, count);
}

/* One row of a block-scaled matrix, whose scales are e8m0 if it is e2m1. */
SPECIALISED void decode_row(lq_type from, lq_type to, const lq_tensor *x, const lq_tensor *scales,
                            int64_t row, int64_t scale_row, int64_t width, void *y) {
    int64_t cols = x->shape[1], scale_bytes = from == LQ_E2M1 ? 1 : 4;
    convert_blocks(from, to, MULTIPLY, from == LQ_E2M1 ? E8M0_SCALES : F32_SCALES,
                   (const char *)scales->data + scale_row * scales->shape[1] * scale_bytes, width,
                   (const char *)x->data + bytes_of(from, row * cols), y, cols);
}

SPECIALISED uint32_t nv_scale_code(float amax, float tensor_scale) {
    float scale = float_of(greatest(bits_of(amax / 6 / tensor_scale), bits_of(0x1p-9f)));
    return encode_minifloat(format_of(LQ_E4M3), scale, 0);
}

/* Finite data only. The scales come first, so that no block waits for its own. */
SPECIALISED void mx_quantise_row(lq_type from, lq_type to, const char *x, char *y, uint8_t *scales,
                                 int64_t cols) {
    int32_t largest_exponent = (int32_t)(bits_of(format_of(to).largest) >> 23) - 127;
    for (int64_t col = 0; col < cols; col += 32) {
        float amax = decode(from, amax_block(from, x + bytes_of(from, col), up_to(cols - col, 32)));
        scales[col / 32] = greatest((int32_t)(bits_of(amax) >> 23) - largest_exponent, 0);
    }
    convert_blocks(from, to, MULTIPLY, E8M0_RECIPROCALS, scales, 32, x, y, cols);
}

#endif
