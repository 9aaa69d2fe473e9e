#include "convert/encode.h"

#include "checkpoints/decode/reorder.h"
#include "io/console.h"

typedef struct encoder {
    const worker *self;
    const plan *p;
    const entry *e;
    const lq_tensor *values;
    lq_tensor codes, scales;
    lq_tensor spare; /* f32, shaped like the values */
    lq_error error;
} encoder;

lq_type scale_type(const plan *p, const entry *e) {
    if (p->scheme->scales != LQ_NO_TYPE) return p->scheme->scales;
    /* Without a config to give the model's type, a float weight's own type stands for it. */
    return p->model->config || e->source->coded ? p->float_type : e->source->data.tensor->type;
}

static void check(const encoder *c, lq_status status) {
    if (status != LQ_OK) die("%s: %s", c->e->name, c->error.message);
}

static void cast(encoder *c, const lq_tensor *x, const lq_tensor *y) {
    check(c, lq_cast(&c->self->context, x, y, NULL, &c->error));
}

/* ---- The library's operators --------------------------------------------------------------- */

static void encode_mx(encoder *c, const lq_tensor *importance) {
    lq_mx_quant_options o = LQ_MX_QUANT_DEFAULTS;
    o.dst_type_max = c->p->scheme->dst_type_max;
    o.search = is_four_bit(c->p->scheme);
    o.importance = importance;
    check(c, lq_mx_quant(&c->self->context, c->values, &c->codes, &c->scales, &o, &c->error));
}

static void encode_nv(encoder *c, const lq_tensor *importance) {
    lq_nv_quant_options o = LQ_NV_QUANT_DEFAULTS;
    o.tensor_scale = 1 / c->e->global_scale;
    o.search = true;
    o.importance = importance;
    float unused = 0; /* the operator returns the tensor scale that it was given */
    lq_tensor tensor_scale = lq_vector(&unused, LQ_F32, 1);
    check(c, lq_nv_quant(&c->self->context, c->values, &c->codes, &c->scales, &tensor_scale, &o,
                         &c->error));
}

static void encode_blocks(encoder *c, const lq_tensor *importance, const lq_tensor *scales,
                          float scale_floor) {
    lq_block_quant_options o = LQ_BLOCK_QUANT_DEFAULTS;
    o.row_block_size = c->p->block.rows;
    o.col_block_size = c->p->block.cols;
    o.dst_type_max = c->p->scheme->dst_type_max;
    o.scale_floor = scale_floor;
    o.pow2_scale = c->p->given->pow2_scales;
    o.search = is_four_bit(c->p->scheme);
    o.importance = importance;
    check(c, lq_block_quant(&c->self->context, c->values, NULL, &c->codes, scales, &o, &c->error));
}

/* ---- int4 ---------------------------------------------------------------------------------- */

static void divide_by_scales(const encoder *c, const float *scales) {
    int64_t cols = c->spare.shape[1], group = c->p->block.cols;
    float *row = c->spare.data;
    for (int64_t i = 0; i < c->spare.shape[0]; i++, row += cols) {
        for (int64_t first = 0; first < cols; first += group) {
            float scale = *scales++;
            int64_t end = least(first + group, cols);
#pragma omp simd
            for (int64_t k = first; k < end; k++) row[k] /= scale;
        }
    }
}

/* The search gives f32 scales, but the file holds them in the model's type. So the codes are found
 * again, from the rounded scales. */
static void encode_int4(encoder *c, const lq_tensor *importance) {
    /* The f32 scales go in the second half of the scales' buffer, unless they are the result. */
    lq_tensor wide = c->scales;
    wide.type = LQ_F32;
    if (c->scales.type != LQ_F32) wide.data = (float *)c->scales.data + c->self->capacity / 2;
    encode_blocks(c, importance, &wide, 0);
    if (c->scales.type == LQ_F32) return;
    cast(c, &wide, &c->scales);
    cast(c, &c->scales, &wide);
    cast(c, c->values, &c->spare);
    divide_by_scales(c, wide.data);
    cast(c, &c->spare, &c->codes);
}

/* ---- A tile -------------------------------------------------------------------------------- */

static void add_error(encoder *c, tally *sums) {
    lq_block_dequant_options o = LQ_BLOCK_DEQUANT_DEFAULTS;
    o.row_block_size = c->p->block.rows;
    o.col_block_size = c->p->block.cols;
    if (has_global_scale(c->p->scheme)) o.tensor_scale = 1 / c->e->global_scale;
    check(c, lq_block_dequant(&c->self->context, &c->codes, &c->scales, NULL, &c->spare, &o,
                              &c->error));
    add_differences(sums, &c->self->context, c->values, &c->spare);
}

void encode_tile(const worker *self, const plan *p, const entry *e, const lq_tensor *values,
                 int64_t col, float scale_floor, tally *sums) {
    int64_t rows = values->shape[0], cols = values->shape[1];
    block size = block_within(p->block, rows, cols);
    encoder c = {.self = self,
                 .p = p,
                 .e = e,
                 .values = values,
                 .codes = lq_matrix(self->codes, p->scheme->codes, rows, cols),
                 .scales = lq_matrix(self->scales, scale_type(p, e), divide_up(rows, size.rows),
                                     divide_up(cols, size.cols)),
                 .spare = lq_matrix(self->other_values, LQ_F32, rows, cols)};

    /* The search has finished with the importance before anything else needs the spare buffer. */
    lq_tensor vector = lq_vector(c.spare.data, LQ_F32, cols);
    const lq_tensor *importance = e->importance ? &vector : NULL;
    if (importance)
        read_tile(e->importance, grid_of(e->importance->tensor), (tile){0, 0, col, 1, cols},
                  vector.data);

    if (c.scales.type == LQ_E8M0)
        encode_mx(&c, importance);
    else if (has_global_scale(p->scheme))
        encode_nv(&c, importance);
    else if (c.codes.type == LQ_INT4)
        encode_int4(&c, importance);
    else
        encode_blocks(&c, importance, &c.scales, scale_floor);
    add_error(&c, sums);
    /* compressed-tensors stores code + 8, which differs from two's complement in the top bit. */
    if (c.codes.type == LQ_INT4) flip_signs(self->codes, lq_tensor_bytes(&c.codes), 4);
}
