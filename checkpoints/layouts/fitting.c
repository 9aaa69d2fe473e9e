/* Chooses among the formats that a model declares, by the types and shapes of a weight's tensors.
 *
 * Shapes alone never settle a block size: 576 rows with 5 scales suit every height from 116 to 143.
 * But if the declared formats that fit all decode alike, there is no need to work out which layers
 * a config's patterns select. */
#include "checkpoints/layouts/layout.h"

static bool is_bytes(const tensor *t) { return t->dtype == dtype_named("U8") && !t->type; }

/* int8 is not one, since such a tensor may hold pairs of 4-bit codes. */
static bool is_type_of_codes(lq_type type) {
    return type == LQ_E4M3 || type == LQ_E5M2 || type == LQ_HIF8 || lq_type_bits(type) == 4;
}

/* Sets the codes' type and width, if the tensor can hold the format's. */
static bool fit_codes(const tensor *t, format f, encoding *e) {
    int64_t width = tensor_view(t, NULL).shape[t->rank - 1];
    e->code_type = f.codes ? f.codes : t->type;
    int bits = lq_type_bits(e->code_type);
    if (f.packing == IN_WORDS) {
        e->is_unsigned = true;
        return t->type == LQ_INT32 && width == divide_up(e->cols, 32 / bits);
    }
    e->cols = width;
    if (f.codes ? t->type == f.codes : is_type_of_codes(t->type))
        return bits == 8 || width % 2 == 0;
    if (f.packing != IN_BYTES || !(is_bytes(t) || t->type == LQ_INT8)) return false;
    e->cols = width * 8 / bits;
    return true;
}

/* Quantisers often store one-byte scales as U8. */
static bool fit_scale_type(const tensor *scale, format f, encoding *e) {
    e->scale_type = is_bytes(scale) ? (f.scales ? f.scales : LQ_E8M0) : scale->type;
    if (f.scales) return e->scale_type == f.scales;
    return is_float(e->scale_type) || (e->scale_type == LQ_E8M0 && !has_integer_codes(e));
}

/* A scale for the whole tensor may be a scalar, and scales for its rows a vector. ModelOpt gives
 * scales for blocks the shape [R, 1, C, 1]. */
static bool fit_scale_shape(const tensor *scale, const encoding *e) {
    grid want = grid_of_scales(e);
    if (e->scale_order == SCALES_TILED) {
        want.rows = divide_up(want.rows, 128) * 128;
        want.cols = divide_up(want.cols, 4) * 4;
    }
    const int64_t *shape = scale->shape + e->stacked;
    int axes = scale->rank - e->stacked;
    if (axes < 0 || (e->stacked && scale->shape[0] != e->matrices)) return false;
    if (axes == 4)
        return shape[0] == want.rows && shape[1] == 1 && shape[2] == want.cols && shape[3] == 1;
    return axes <= 2 && (axes > 0 ? shape[0] : 1) == want.rows &&
           (axes > 1 ? shape[1] : 1) == want.cols;
}

static block block_to_try(const candidate *c, format f) {
    const tensor *scale = c->e->scale->tensor;
    bool scalar = scale->rank == 0 || (scale->rank == 1 && scale->shape[0] == 1);
    if (scalar && !f.codes) return PER_TENSOR.block; /* FP8 models mix these with blocks */
    bool fixed = f.codes == LQ_E2M1 || f.scale_order == SCALES_TILED;
    return c->declared->given && !fixed ? *c->declared->given : f.block;
}

static bool decode_alike(const encoding *a, const encoding *b) {
    return a->code_type == b->code_type && a->scale_type == b->scale_type &&
           a->scale_order == b->scale_order && a->block.rows == b->block.rows &&
           a->block.cols == b->block.cols;
}

static bool refuse_shapes(const candidate *c, const char *fault) {
    const tensor *codes = c->codes->tensor, *scale = c->e->scale->tensor;
    return refuse(c->why, "%s is %s and %s is %s; %s", codes->name,
                  format_shape(codes->rank, codes->shape).text, scale->name,
                  format_shape(scale->rank, scale->shape).text, fault);
}

static bool refuse_misfit(const candidate *c, bool types_fit, bool malformed) {
    const tensor *codes = c->codes->tensor;
    if (!types_fit)
        return refuse(c->why,
                      UNKNOWN_SCHEME "it is %s with %s scales, which the model doesn't declare",
                      codes->name, codes->dtype->name, c->e->scale->tensor->dtype->name);
    if (malformed)
        return refuse_shapes(c, "the declared block size is not a pair of positive integers");
    if (!c->declared->is_silent || c->declared->given)
        return refuse_shapes(c, "the scale's shape doesn't fit the declared block size");
    return refuse_shapes(c, "its block size is ambiguous: give weight_block_size in " CONFIG_NAME
                            ", or pass --input-block-size");
}

bool fit_formats(candidate *c, const format *formats, size_t count) {
    const tensor *codes = c->codes->tensor, *scale = c->e->scale->tensor;
    if (codes->rank < 2 || codes->rank > 3) return refuse_codes(c);
    encoding start = *c->e;
    start.stacked = codes->rank == 3;
    start.matrices = start.stacked ? codes->shape[0] : 1;
    start.rows = codes->shape[start.stacked];

    bool found = false, types_fit = false, malformed = false;
    for (const format *f = formats; f < formats + count; f++) {
        encoding e = start;
        if (!fit_codes(codes, *f, &e) || !fit_scale_type(scale, *f, &e)) continue;
        types_fit = true;
        block size = block_to_try(c, *f);
        if (size.rows < 0 || size.cols < 0) {
            malformed = true;
            continue;
        }
        e.block = block_within(size, e.rows, e.cols);
        e.scale_order = f->scale_order;
        if (!fit_scale_shape(scale, &e)) continue;
        if (found && e.scale_order != c->e->scale_order)
            return refuse_shapes(c, "it is ambiguous whether the scales are tiled");
        if (found && !decode_alike(&e, c->e))
            return refuse_shapes(c, "its block size is ambiguous, since the model declares two "
                                    "that fit: pass --input-block-size");
        *c->e = e;
        found = true;
        c->fits_asymmetric |= f->asymmetric;
        c->fits_symmetric |= !f->asymmetric;
    }
    return found || refuse_misfit(c, types_fit, malformed);
}

bool recognise_scaled(candidate *c) {
    return take_scale(c) && fit_formats(c, c->declared->formats, c->declared->format_count);
}
