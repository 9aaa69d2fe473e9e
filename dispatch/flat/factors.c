#include "dispatch/flat/factors.h"

#include "dispatch/checksum.h"
#include "dispatch/tasks.h"
#include "dispatch/workspace.h"

/* The start of a packed buffer. It has no padding, and is read and written with memcpy. */
typedef struct {
    char maker[32];
    uint32_t isa, m, n, has_p2, has_pairs;
    uint32_t offset; /* of the factors: aligned in the original, though perhaps not in a copy */
    uint64_t checksum;
} packed_header;

enum { HEADER_ROOM = sizeof(packed_header) + CACHE_LINE };

#define MAKER "lanequant " LQ_VERSION

static lq_status check_factor(const char *name, const lq_tensor *tensor, const lq_arg *x, int axis,
                              lq_arg *factor, lq_error *error) {
    if (x) {
        int64_t shape[] = {x->shape[axis], x->shape[axis]};
        LQ_TRY(lq_check_shaped(name, tensor, TYPES_FLOAT, 2, shape, x->name, factor, error));
        return lq_check_same_type(name, tensor, x, error);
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
    LQ_TRY(lq_check_same_type("kronecker_p2", p2, &factors->p1, error));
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
        header->checksum != checksum_of(header, offsetof(packed_header, checksum)) ||
        !lq_isa_name((lq_isa)header->isa) || !is_flat_side(header->m) || !is_flat_side(header->n) ||
        header->offset > HEADER_ROOM)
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
    lq_flat_plan plan;
    lq_factors *factors;
    uint8_t *to;
} pack_job;

static void widen_columns(const pack_job *job, const lq_arg *factor, int64_t col, int64_t cols,
                          uint8_t *to, int64_t stride) {
    const lq_tile tile = {.x = factor->data + bytes_of(factor->type, col),
                          .y = to,
                          .rows = factor->rows,
                          .cols = cols,
                          .x_stride = factor->stride,
                          .y_stride = stride,
                          .from = factor->type,
                          .to = LQ_F32};
    job->plan.kernel->widen(&tile, NULL, 0);
}

static void pack_p1(const pack_job *job) {
    const lq_factors *factors = job->factors;
    const int64_t m = factors->m, stride = padded_row(m), side = stride / ENTRY_BYTES;
    if (!m) return;
    if (factors->p1_transposed && m < side) memset(job->to, 0, (size_t)(side * stride));
    widen_columns(job, &factors->p1, 0, m, job->to, stride);
    if (factors->p1_transposed) job->plan.kernel->transpose(job->to, side);
}

static void pack_p2(const pack_job *job) {
    lq_factors *factors = job->factors;
    const int64_t n = factors->n;
    const lq_factor_layout layout = factor_layout(factors->m, n);
    factors->has_pairs = job->plan.pairs;
    for (int i = 0; i < job->plan.panel_count; i++) {
        const lq_flat_panel panel = job->plan.panels[i];
        uint8_t *floats = job->to + layout.p2 + panel.col * n * ENTRY_BYTES;
        uint8_t *pairs = job->to + layout.p2_pairs + panel.col * pairs_in(n) * ENTRY_BYTES;
        widen_columns(job, &factors->p2, panel.col, panel.cols, floats, panel.row_bytes);
        if (factors->has_pairs)
            factors->has_pairs = job->plan.pairs->pair_rows(floats, n, panel.row_bytes, pairs);
    }
}

static void pack(void *job, int64_t index) {
    (void)index;
    pack_p1(job);
    pack_p2(job);
}

void lq_pack_factors(const lq_runner *runner, lq_factors *factors, uint8_t *to) {
    const bool is_bf16 = factors->n && factors->p2.type == LQ_BF16;
    pack_job job = {lq_plan_flat(runner, factors->n, is_bf16), factors, to};
    lq_run_tasks(runner, 1, pack, &job);
    factors->packed = to;
}

size_t lq_flat_packed_size(int64_t m, int64_t n) {
    return is_flat_side(m) && is_flat_side(n) ? HEADER_ROOM + (size_t)factor_layout(m, n).end : 0;
}

void lq_save_factors(const lq_runner *runner, lq_factors *factors, uint8_t *buffer) {
    uint8_t *to = aligned_start(buffer + sizeof(packed_header));
    /* Callers copy the buffer, so the parts that are never read are defined too. */
    memset(buffer, 0, lq_flat_packed_size(factors->m, factors->n));
    lq_pack_factors(runner, factors, to);
    packed_header header = {.maker = MAKER,
                            .isa = runner->isa,
                            .m = (uint32_t)factors->m,
                            .n = (uint32_t)factors->n,
                            .has_p2 = factors->p2.rank != 0,
                            .has_pairs = factors->has_pairs,
                            .offset = (uint32_t)(to - buffer)};
    header.checksum = checksum_of(&header, offsetof(packed_header, checksum));
    memcpy(buffer, &header, sizeof header);
}
