#include "dispatch/products/packed.h"

#include "dispatch/products/header.h"
#include "dispatch/products/plan.h"
#include "dispatch/workspace.h"

#define SIGNATURE "lq_linear " LQ_VERSION

_Static_assert(sizeof(lq_packed_header) <= PACKED_HEADER_BYTES,
               "the lq_packed_header has outgrown its room");

size_t lq_lay_out_packed(const lq_runner *runner, lq_packed *p) {
    int64_t start = PACKED_HEADER_BYTES, total = 0;
    if (p->has_tensor_scales) reserve(&start, round_up(p->w.rows, MOST_BATCH), sizeof(float));
    p->layout = lq_lay_out(best_tier(lq_panel_tiers, runner->features),
                           lq_form_for(runner, p->w.values.type), &p->w,
                           (lq_part){.rows = p->w.rows, .cols = p->w.cols}, start, true);
    reserve(&total, max_i64(p->experts, 1), p->layout.bytes);
    return total > PTRDIFF_MAX - 1 ? SIZE_MAX : (size_t)total;
}

void lq_write_header(const lq_runner *runner, const lq_packed *p, int64_t expert) {
    lq_packed_header h = {.signature = SIGNATURE,
                          .isa = runner->isa,
                          .features = runner->features,
                          .experts = p->experts,
                          .rows = p->w.rows,
                          .cols = p->w.cols,
                          .block_height = p->w.block.height,
                          .block_width = p->w.block.width,
                          .type = p->w.values.type,
                          .scale_type = p->w.scale.type,
                          .shift_type = p->w.shift.type,
                          .is_stack = p->is_stack,
                          .has_tensor_scales = p->has_tensor_scales};
    h.checksum = header_checksum(&h);
    memcpy(expert_at(p, expert), &h, sizeof h);
}

lq_status lq_open_packed(const lq_runner *runner, lq_buffer buffer, lq_packed *p, lq_error *error) {
    static const lq_packed_header blank = {.signature = SIGNATURE};
    lq_packed_header h;
    LQ_TRY(lq_check_buffer("packed", buffer, PACKED_HEADER_BYTES, &p->buffer, error));
    LQ_TRY(lq_check_pointer("the data of packed", buffer.data, error));
    memcpy(&h, buffer.data, sizeof h);
    if (memcmp(h.signature, blank.signature, sizeof h.signature) != 0 ||
        h.checksum != header_checksum(&h))
        return lq_fail(error, LQ_BAD_BUFFER,
                       "packed doesn't hold weights from lq_linear_pack of version " LQ_VERSION);
    if (h.isa != runner->isa)
        return lq_fail(error, LQ_BAD_BUFFER,
                       "packed was made for another back end than %s; pack again",
                       lq_isa_name(runner->isa));
    if (h.features != runner->features)
        return lq_fail(error, LQ_BAD_BUFFER,
                       "packed was made on a CPU with other extensions; pack again");

    p->w = (lq_operand){.values.type = h.type,
                        .scale.type = h.scale_type,
                        .shift.type = h.shift_type,
                        .block = {h.block_height, h.block_width},
                        .rows = h.rows,
                        .cols = h.cols};
    p->experts = h.experts;
    p->is_stack = h.is_stack;
    p->has_tensor_scales = h.has_tensor_scales;
    return lq_check_buffer("packed", buffer, lq_lay_out_packed(runner, p), &p->buffer, error);
}

lq_status lq_check_expert(const lq_packed *p, int64_t expert, lq_error *error) {
    if (memcmp(expert_at(p, 0), expert_at(p, expert), sizeof(lq_packed_header)) == 0) return LQ_OK;
    return lq_fail(error, LQ_BAD_BUFFER,
                   "packed lacks expert %lld, or holds it in another form than expert 0",
                   (long long)expert);
}
