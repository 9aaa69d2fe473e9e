#include "convert/visitors.h"

#include <math.h>

#include "checkpoints/decode/reorder.h"
#include "checkpoints/write/encode.h"
#include "checkpoints/write/experts.h"
#include "io/console.h"

/* In a transposed stack, each column of an expert's tile takes a system call. So those tiles are
 * this tall. */
enum { TRANSPOSED_ROWS = 512 };

job job_for(const target *t, visitor *visit, const crew *team) {
    const weight *source = t->entry->source;
    const slice *s = t->entry->slice;
    job work = {.visit = visit, .source = source, .settings = t};
    if (visit == copy_visitor)
        work.shape = grid_of_bytes(source->data.tensor);
    else
        work.shape = s ? s->expert : weight_grid(source);
    if (visit == quantise_visitor)
        work.unit = block_within(t->plan->block, work.shape.rows, work.shape.cols);
    if (s && !s->joins)
        work.share = (double)(s->expert.rows * s->expert.cols) /
                     (double)(s->stack.matrices * s->stack.rows * s->stack.cols);
    if (s && s->transposed) { /* only schemes with blocks of one row come here */
        if (!work.unit.cols) work.unit.cols = 2;
        work.unit.rows = least(TRANSPOSED_ROWS, team->workers->capacity / work.unit.cols);
        if (!work.unit.rows) work.unit.rows = 1;
    }
    return work;
}

/* ---- Loading ------------------------------------------------------------------------------- */

static lq_tensor transposed(const lq_tensor *x, void *out) {
    int64_t rows = x->shape[0], cols = x->shape[1];
    int bytes = lq_type_bits(x->type) / 8;
    transpose(x->data, cols * bytes, out, rows * bytes, rows, cols, bytes);
    return lq_matrix(out, x->type, x->shape[1], x->shape[0]);
}

/* Puts an entry's tile into the worker's `values`: decoded to `type` if it is quantised, and as
 * stored if not. */
static lq_tensor load(const worker *self, const entry *e, tile part, lq_type type) {
    const slice *s = e->slice && !e->slice->joins ? e->slice : NULL;
    bool turned = s && s->transposed;
    lq_tensor values = load_tile(self->decoder, e->source, s ? tile_in_stack(s, part) : part, type,
                                 turned ? self->other_values : self->values);
    return turned ? transposed(&values, self->values) : values;
}

static void require_finite(const weight *w, const tally *sums) {
    if (sums->nans || sums->infinities)
        die("%s: %s holds %s", w->data.shard->file.path, w->name, sums->nans ? "NaN" : "infinity");
}

/* ---- Visitors ------------------------------------------------------------------------------ */

void copy_visitor(const worker *self, const job *work, tile part, tally *sums) {
    (void)sums;
    const target *t = work->settings;
    read_tile(&work->source->data, work->shape, part, self->codes);
    problem why;
    require(try_write_tile(&t->data, work->shape, part, self->codes, &why), &why);
}

void decode_visitor(const worker *self, const job *work, tile part, tally *sums) {
    const target *t = work->settings;
    const slice *s = t->entry->slice;
    lq_type type = t->data.tensor->type;
    lq_tensor values = load(self, t->entry, part, type);
    if (values.type != type) { /* a float expert among others of another type */
        lq_tensor cast = lq_view(self->scales, type, 2, values.shape);
        lq_error error;
        if (lq_cast(&self->context, &values, &cast, NULL, &error)) die("%s", error.message);
        values = cast;
    }
    count_nonfinite(sums, &self->context, &values);
    if (sums->infinities && type == LQ_F16)
        die("%s holds infinity, or values too large for f16", work->source->name);
    require_finite(work->source, sums);
    if (s && s->joins) {
        values = transposed(&values, self->other_values);
        part = tile_in_stack(s, part);
    }
    problem why;
    require(try_write_tile(&t->data, grid_of(t->data.tensor), part, values.data, &why), &why);
}

void amax_visitor(const worker *self, const job *work, tile part, tally *sums) {
    const target *t = work->settings;
    lq_tensor values = load(self, t->entry, part, LQ_F32);
    float amax = 0;
    lq_tensor result = lq_vector(&amax, LQ_F32, 1);
    lq_error error;
    if (lq_amax(&self->context, &values, &result, &error)) die("%s", error.message);
    *sums = (tally){.max_error = amax, .nans = isnan(amax) != 0, .infinities = isinf(amax) != 0};
    require_finite(work->source, sums);
}

static void quantise(const worker *self, const job *work, tile part, float scale_floor,
                     tally *sums) {
    const target *t = work->settings;
    const entry *e = t->entry;
    lq_tensor values = load(self, e, part, LQ_F32);
    lq_weight w = parts_for(t->plan, e, &values);
    float tensor_scale = e->tensor_scale;
    w.codes.data = self->codes;
    w.scale.data = self->scales;
    w.tensor_scale.data = &tensor_scale;

    /* Scales that need spare room are narrow, and far fewer than the values. */
    encoder how = {&self->context,
                   t->plan->scheme,
                   true,
                   NULL,
                   t->plan->asked->pow2_scales,
                   scale_floor,
                   (float *)self->scales + self->capacity / 2};
    lq_tensor importance = lq_vector(self->other_values, LQ_F32, part.cols);
    if (e->importance) {
        read_tile(e->importance, grid_of(e->importance->tensor),
                  (tile){0, 0, part.col, 1, part.cols}, importance.data);
        how.importance = &importance;
    }
    problem why;
    if (!encode(&how, &values, &w, &why)) die("%s: %s", e->name, why.message);

    lq_tensor decoded = lq_matrix(self->other_values, LQ_F32, part.rows, part.cols);
    lq_error error;
    if (lq_weight_decode(&self->context, &w, &decoded, &error)) die("%s", error.message);
    add_differences(sums, &self->context, &values, &decoded);
    require_finite(work->source, sums);
    if (!isfinite(sums->noise)) die("%s has values too large for its scales", e->name);
    require(write_codes(t, part, &w, &why), &why);
}

/* Quantises a row in pieces, none with a scale under the floor. Returns the largest scale. */
static float quantise_long_row(const worker *self, const job *work, tile row, float scale_floor,
                               tally *sums) {
    float largest = 0;
    for (tile piece = row; piece.col < row.cols; piece.col += self->capacity) {
        piece.cols = least(self->capacity, row.cols - piece.col);
        quantise(self, work, piece, scale_floor, sums);
        largest = fmaxf(largest, *(const float *)self->scales);
    }
    return largest;
}

void quantise_visitor(const worker *self, const job *work, tile part, tally *sums) {
    if (part.cols <= self->capacity) {
        quantise(self, work, part, 0, sums);
        return;
    }
    /* A row with one scale outgrew the buffers. One pass finds the scale, and the next uses it. */
    float scale = quantise_long_row(self, work, part, 0, &(tally){0});
    quantise_long_row(self, work, part, scale, sums);
}
