/* check-tiles MODEL
 *
 * The command reads only tiles of whole rows, and never the operands. This checks, for each
 * quantised weight, that any tile and the operands agree with the whole decoded weight. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoints/decoder.h"
#include "checkpoints/operands.h"
#include "checkpoints/weights.h"

static problem why;
static lq_error error;

#define REQUIRE(condition) \
    ((condition)           \
         ? (void)0         \
         : (fprintf(stderr, "%s: %s%s\n", #condition, why.message, error.message), _Exit(1)))

static void *allocate(int64_t bytes) {
    void *memory = try_allocate(bytes, 1, &why);
    REQUIRE(memory);
    return memory;
}

static int64_t below(int64_t limit) {
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (int64_t)(state >> 33) % limit;
}

static tile random_tile(grid shape) {
    tile part = {below(shape.matrices), below(shape.rows), below(2) * below(shape.cols), 0, 0};
    part.rows = 1 + below(shape.rows - part.row);
    part.cols = shape.cols - part.col - below(2) * below(shape.cols - part.col);
    return part;
}

/* A decoder that shares memory with very many others has tiny pieces and bands. */
static void check_tiles(const weight *w, const float *whole, int threads) {
    decoder *reader = decoder_new(NULL, threads);
    REQUIRE(reader);
    grid shape = weight_grid(w);
    for (int i = 0; i < 12; i++) {
        lq_type type = LQ_F32 + i % 3;
        tile part = random_tile(shape);
        int64_t row_bytes = part.cols * lq_type_bits(type) / 8;
        char *got = allocate(part.rows * row_bytes), *want = allocate(row_bytes);
        REQUIRE(decode_tile(reader, w, part, type, got, &why));
        for (int64_t row = 0; row < part.rows; row++) {
            int64_t first = (part.matrix * shape.rows + part.row + row) * shape.cols + part.col;
            REQUIRE(!lq_cast_array(whole + first, LQ_F32, want, type, part.cols, &error));
            REQUIRE(memcmp(got + row * row_bytes, want, row_bytes) == 0);
        }
        free(got);
        free(want);
    }
    decoder_free(reader);
}

/* NULL for an absent operand. */
static float *as_floats(const lq_tensor *t) {
    if (!t->type) return NULL;
    int64_t count = lq_tensor_bytes(t) * 8 / lq_type_bits(t->type);
    float *floats = allocate(4 * count);
    REQUIRE(!lq_cast_array(t->data, t->type, floats, LQ_F32, count, &error));
    return floats;
}

/* Compares one matrix with the formula in lanequant.h. */
static void check_values(const encoding *e, const lq_weight *o, const float *want) {
    float *codes = as_floats(&o->codes), *scales = as_floats(&o->scale);
    float *shifts = as_floats(&o->shift), *outer = as_floats(&o->tensor_scale);
    block size = block_within((block){o->row_block_size, o->col_block_size}, e->rows, e->cols);
    for (int64_t n = 0; n < e->rows; n++) {
        for (int64_t k = 0; k < e->cols; k++) {
            int64_t i = n / size.rows * divide_up(e->cols, size.cols) + k / size.cols;
            double product = (double)codes[n * e->cols + k] * scales[i],
                   shift = shifts ? shifts[i] : 0;
            double factor = outer ? outer[o->tensor_scale.shape[0] > 1 ? n : 0] : 1;
            double value = want[e->transposed ? k * e->rows + n : n * e->cols + k];
            REQUIRE(fabs((product + shift) * factor - value) <=
                    0x1p-21 * (fabs(product) + fabs(shift)) * fabs(factor));
        }
    }
    free(codes);
    free(scales);
    free(shifts);
    free(outer);
}

static void check_operands(const weight *w, const float *whole) {
    const encoding *e = w->coded;
    lq_weight o = operands_of(w, 1);
    lq_tensor *all[] = {&o.codes, &o.scale, &o.shift, &o.tensor_scale};
    for (size_t i = 0; i < COUNT(all); i++)
        if (all[i]->type) all[i]->data = allocate(lq_tensor_bytes(all[i]));
    lq_linear_pack_options options = LQ_LINEAR_PACK_DEFAULTS;
    options.w_row_block_size = o.row_block_size;
    options.w_col_block_size = o.col_block_size;
    REQUIRE(lq_linear_packed_size(NULL, &o.codes, &o.scale, o.shift.type ? &o.shift : NULL,
                                  o.tensor_scale.type ? &o.tensor_scale : NULL, &options, &error));
    for (int64_t matrix = 0; matrix < e->matrices; matrix++) {
        REQUIRE(read_operands(w, matrix, &o, &why));
        /* FlatQuant's operands are the weight before its factors are folded in. */
        if (!e->left) check_values(e, &o, whole + matrix * e->rows * e->cols);
    }
    for (size_t i = 0; i < COUNT(all); i++) free(all[i]->data);
    printf("%s has operands\n", w->name);
}

int main(int argc, char **argv) {
    checkpoint model;
    weights found;
    REQUIRE(argc == 2 && checkpoint_open(&model, argv[1], &why));
    REQUIRE(weights_find(&model, NULL, &found, &why) && found.quantised > 0);
    decoder *reader = decoder_new(NULL, 1);
    for (const weight *w = found.items; w < found.items + found.count; w++) {
        if (!w->coded) continue;
        grid shape = weight_grid(w);
        float *whole = allocate(4 * shape.matrices * shape.rows * shape.cols);
        REQUIRE(reader && decode_weight(reader, w, LQ_F32, whole, &why));
        for (int threads = 1; threads <= 4096; threads *= 64) check_tiles(w, whole, threads);
        if (!why_no_operands(w)) check_operands(w, whole);
        free(whole);
    }
    decoder_free(reader);
    weights_free(&found);
    checkpoint_close(&model);
    return 0;
}
