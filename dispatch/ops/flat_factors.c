#include "dispatch/ops/flat_factors.h"

/* The start of a packed buffer. It has no padding, and is read and written with memcpy. */
typedef struct {
    char maker[32];
    uint32_t isa, m, n, has_p2, has_pairs;
    uint32_t offset; /* of the factors: aligned in the original, though perhaps not in a copy */
    uint32_t checksum;
} packed_header;

enum { HEADER_ROOM = sizeof(packed_header) + CACHE_LINE };

#define MAKER "lanequant " LQ_VERSION

/* FNV-1a of the other fields. */
static uint32_t checksum_of(const packed_header *header) {
    uint32_t hash = 0x811C9DC5;
    for (size_t i = 0; i < offsetof(packed_header, checksum); i++)
        hash = (uint32_t)((hash ^ ((const uint8_t *)header)[i]) * UINT64_C(0x01000193));
    return hash;
}

lq_status lq_check_flat_options(const lq_flat_options *options, lq_flat_options *checked,
                                lq_error *error) {
    *checked = (lq_flat_options)LQ_FLAT_DEFAULTS;
    LQ_TRY(lq_read_struct("options", options, offsetof(lq_flat_options, channel_scale), checked,
                          error));
    if (is_zero(checked->clip_ratio) || bits_of(checked->clip_ratio) > bits_of(1))
        return lq_fail(error, LQ_BAD_VALUE, "clip_ratio is %s; it must be above 0 and at most 1",
                       lq_format_float(checked->clip_ratio).text);
    return lq_check_zero_or_within("dst_type_max", checked->dst_type_max, 6, 12, error);
}

/* `x` is NULL when the factors are checked alone. */
static lq_status check_factor(const char *name, const lq_tensor *tensor, const lq_arg *x, int axis,
                              lq_arg *factor, lq_error *error) {
    if (x) {
        int64_t shape[] = {x->shape[axis], x->shape[axis]};
        LQ_TRY(lq_check_shaped(name, tensor, TYPES_FLOAT, 2, shape, x->name, factor, error));
        if (factor->type == x->type) return LQ_OK;
        return lq_fail(error, LQ_BAD_TYPE, "the type of %s is %s; it must be %s to match x", name,
                       lq_type_name(factor->type), lq_type_name(x->type));
    }
    LQ_TRY(lq_check_tensor(name, tensor, TYPES_FLOAT, 2, 2, factor, error));
    if (factor->shape[0] == factor->cols && is_flat_side(factor->cols)) return LQ_OK;
    return lq_fail(error, LQ_BAD_SHAPE, "%s has shape %s; it must be square, and at most %d wide",
                   name, lq_format_shape(2, factor->shape).text, LQ_FLAT_MAX_SIDE);
}

lq_status lq_check_factors(const lq_tensor *p1, const lq_tensor *p2, bool p1_transposed,
                           const lq_arg *x, lq_factors *factors, lq_error *error) {
    *factors = (lq_factors){.p1_transposed = p1_transposed};
    LQ_TRY(check_factor("kronecker_p1", p1, x, 1, &factors->p1, error));
    if (p2) LQ_TRY(check_factor("kronecker_p2", p2, x, 2, &factors->p2, error));
    if (p2 && factors->p2.type != factors->p1.type)
        return lq_fail(error, LQ_BAD_TYPE,
                       "the type of kronecker_p2 is %s; it must be %s to match kronecker_p1",
                       lq_type_name(factors->p2.type), lq_type_name(factors->p1.type));
    factors->m = factors->p1.cols;
    factors->n = factors->p2.cols;
    return LQ_OK;
}

static lq_status read_header(const lq_runner *runner, lq_buffer packed, packed_header *header,
                             lq_error *error) {
    lq_arg arg;
    LQ_TRY(lq_check_buffer("packed", packed, HEADER_ROOM, &arg, error));
    LQ_TRY(lq_check_pointer("the data of packed", packed.data, error));
    memcpy(header, packed.data, sizeof *header);
    if (strncmp(header->maker, MAKER, sizeof header->maker) != 0 ||
        header->checksum != checksum_of(header) || !lq_isa_name((lq_isa)header->isa) ||
        !is_flat_side(header->m) || !is_flat_side(header->n) || header->offset > HEADER_ROOM)
        return lq_fail(error, LQ_BAD_BUFFER,
                       "packed is damaged, or doesn't come from this version's lq_flat_pack");
    if (header->isa == (uint32_t)runner->isa) return LQ_OK;
    return lq_fail(error, LQ_BAD_BUFFER, "packed is for the back end %s, but this call uses %s",
                   lq_isa_name((lq_isa)header->isa), lq_isa_name(runner->isa));
}

lq_status lq_check_packed_factors(const lq_runner *runner, lq_buffer packed, const lq_arg *x,
                                  lq_factors *factors, lq_error *error) {
    packed_header header;
    LQ_TRY(read_header(runner, packed, &header, error));
    int64_t m = header.m, n = header.n;
    *factors = (lq_factors){.m = m, .n = n, .has_pairs = header.has_pairs};
    LQ_TRY(lq_check_buffer("packed", packed, lq_flat_packed_size(m, n), &factors->p1, error));
    factors->packed = factors->p1.data + header.offset;

    int64_t shape[] = {x->shape[0], m, header.has_p2 ? n : x->cols};
    if (x->shape[1] == shape[1] && x->shape[2] == shape[2]) return LQ_OK;
    return lq_fail(error, LQ_BAD_SHAPE, "x has shape %s; it must be %s to match packed",
                   lq_format_shape(3, x->shape).text, lq_format_shape(3, shape).text);
}

typedef struct {
    const lq_gemm_kernels *kernels;
    const lq_pair_kernels *pairs;
    lq_factors *factors;
    uint8_t *to;
} pack_job;

void lq_widen_panel(const lq_gemm_kernels *kernels, const lq_tile *matrix, lq_panel panel,
                    uint8_t *to) {
    const int64_t stride = panel.cols * WORD, cols = min_i64(panel.cols, matrix->cols - panel.col);
    if (cols < panel.cols) memset(to, 0, (size_t)(matrix->rows * stride));
    kernels->widen(&(lq_tile){matrix->x + bytes_of(matrix->from, panel.col), to, matrix->rows, cols,
                              matrix->x_stride, stride, matrix->from, LQ_F32, false,
                              ROUND_NEAREST});
}

static void widen_p1(const pack_job *job, int64_t row, int64_t rows, uint8_t *to) {
    const lq_arg *p1 = &job->factors->p1;
    job->kernels->widen(&(lq_tile){p1->data + row * p1->stride, to, rows, p1->cols, p1->stride,
                                   padded_bytes(1, p1->cols), p1->type, LQ_F32, false,
                                   ROUND_NEAREST});
}

static void pack_p1(const pack_job *job) {
    enum { BAND = 4 };
    int64_t m = job->factors->m, stride = padded_bytes(1, m);
    if (!job->factors->p1_transposed) {
        if (m) widen_p1(job, 0, m, job->to);
        return;
    }
    uint8_t band[BAND * LQ_FLAT_MAX_SIDE * WORD];
    for (int64_t row = 0; row < m; row += BAND) {
        int64_t rows = min_i64(BAND, m - row);
        widen_p1(job, row, rows, band);
        job->kernels->transpose(band, stride, job->to + row * WORD, stride, rows, m);
    }
}

static void pack_p2(const pack_job *job) {
    lq_factors *factors = job->factors;
    const lq_panel_shape shape = job->kernels->panel;
    const int64_t m = factors->m, n = factors->n;
    const lq_tile p2 = {.x = factors->p2.data,
                        .rows = n,
                        .cols = n,
                        .x_stride = factors->p2.stride,
                        .from = factors->p2.type};
    factors->has_pairs = job->pairs && n && factors->p2.type == LQ_BF16;
    for (int i = 0; i < lq_panel_count(shape, n); i++) {
        lq_panel panel = lq_panel_at(shape, n, i);
        uint8_t *floats = job->to + p2_offset(m) + panel.col * n * WORD;
        uint8_t *pairs = job->to + pairs_offset(m, n) + panel.col * pairs_in(n) * WORD;
        lq_widen_panel(job->kernels, &p2, panel, floats);
        if (factors->has_pairs)
            factors->has_pairs = job->pairs->pair_rows(floats, n, panel.cols, pairs);
    }
}

static void pack(void *job, int64_t index) {
    (void)index;
    pack_p1(job);
    pack_p2(job);
}

void lq_pack_factors(const lq_runner *runner, lq_factors *factors, uint8_t *to) {
    pack_job job = {lq_gemm_kernels_for(runner), lq_pair_kernels_for(runner), factors, to};
    lq_run_tasks(runner, 1, pack, &job);
    factors->packed = to;
}

size_t lq_flat_packed_size(int64_t m, int64_t n) {
    return is_flat_side(m) && is_flat_side(n) ? HEADER_ROOM + (size_t)factors_bytes(m, n) : 0;
}

lq_status lq_flat_pack(const lq_context *context, const lq_tensor *kronecker_p1,
                       const lq_tensor *kronecker_p2, lq_buffer packed,
                       const lq_flat_options *options, lq_error *error) {
    lq_runner runner;
    lq_flat_options checked;
    lq_factors factors;
    lq_arg out;
    LQ_TRY(lq_resolve_context(context, &runner, error));
    LQ_TRY(lq_check_flat_options(options, &checked, error));
    LQ_TRY(
        lq_check_factors(kronecker_p1, kronecker_p2, checked.p1_transposed, NULL, &factors, error));
    LQ_TRY(
        lq_check_buffer("packed", packed, lq_flat_packed_size(factors.m, factors.n), &out, error));
    LQ_TRY(lq_check_memory(1, (const lq_arg *[]){&out, &factors.p1, &factors.p2, NULL}, error));

    uint8_t *to = first_line(out.data + sizeof(packed_header));
    /* Callers copy the buffer, so the parts that are never read are defined too. */
    memset(out.data, 0, lq_flat_packed_size(factors.m, factors.n));
    lq_pack_factors(&runner, &factors, to);
    packed_header header = {.maker = MAKER,
                            .isa = runner.isa,
                            .m = (uint32_t)factors.m,
                            .n = (uint32_t)factors.n,
                            .has_p2 = kronecker_p2 != NULL,
                            .has_pairs = factors.has_pairs,
                            .offset = (uint32_t)(to - out.data)};
    header.checksum = checksum_of(&header);
    memcpy(out.data, &header, sizeof header);
    return LQ_OK;
}
