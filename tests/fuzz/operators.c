/* Fuzzes the operators' argument checks. The input picks a valid call and then edits it. A refusal
 * must say why and write nothing. An accepted call must stay inside its tensors, which
 * AddressSanitizer watches, and give the reference's bytes. */
#include <stdlib.h>

#include "support/suite.h"

enum { MOST_BYTES = 1 << 16, MOST_BUFFER_BYTES = 1 << 25 };

static const uint8_t *input, *input_end;

static uint64_t take(int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes && input < input_end; i++) value |= (uint64_t)*input++ << 8 * i;
    return value;
}

/* Small, beside a power of two, or anything. */
static int64_t take_integer(void) {
    uint64_t form = take(1);
    if (form < 128) return (int64_t)form - 4;
    if (form >= 192) return (int64_t)take(8);
    return (int64_t)(((uint64_t)1 << form % 64) + take(1) % 5 - 2);
}

static void edit_attribute(call *c) {
    int64_t *integers[] = {&c->row_block, &c->col_block, &c->a_col_block, c->ksize, c->ksize + 1};
    float *reals[] = {&c->min_scale, &c->dst_type_max, &c->scale_floor,  &c->clip_ratio,
                      &c->scale,     &c->offset,       &c->tensor_scale, &c->soft_cap};
    bool *flags[] = {&c->saturate, &c->pow2_scale,     &c->sqrt_mode, &c->search,
                     &c->precise,  &c->no_struct_size, &c->causal};
    uint64_t which = take(1), index = which / 8;
    if (c->null_options) return;
    switch (which % 8) {
    case 0: *integers[index % COUNT(integers)] = take_integer(); break;
    case 1: *reals[index % COUNT(reals)] = f32_from_bits(take(4)); break;
    case 2: *flags[index % COUNT(flags)] ^= true; break;
    case 3: c->round_mode = take_integer(); break;
    case 4: c->group_list_type = take_integer(); break;
    case 5: c->data_format = take_integer(); break;
    case 6: c->simulated_type = take_integer(); break;
    default: c->quant_bits = (int32_t)take_integer();
    }
}

/* Changes a size wherever it occurs, so that the tensors still agree. */
static void resize_everywhere(call *c, int64_t old_size, int64_t new_size) {
    for (slot s = 0; s < SLOTS; s++)
        for (int axis = 0; axis < LQ_MAX_RANK; axis++)
            if (c->t[s].shape[axis] == old_size) c->t[s].shape[axis] = new_size;
}

static void edit(call *c, const call *original) {
    uint64_t kind = take(1), where = take(1), axis = where / SLOTS % LQ_MAX_RANK;
    lq_tensor *t = &c->t[where % SLOTS];
    const lq_tensor *contents = &original->t[where % SLOTS];
    switch (kind % 8) {
    case 0: t->type = take_integer(); break;
    case 1: t->rank = (int32_t)take_integer(); break;
    case 2: t->shape[axis] = take_integer(); break;
    case 3: t->row_stride = take_integer(); break;
    case 4: *t = c->t[take(1) % SLOTS]; break;
    case 5: resize_everywhere(c, t->shape[axis], take_integer()); break;
    case 6:
        if (is_present(contents) && count_of(contents))
            put_bits(contents, (int64_t)axis % count_of(contents), take_integer());
        break;
    default: edit_attribute(c);
    }
}

/* Exactly the memory that each view spans. A larger view than we can back gets NULL. */
static void allocate(call *c, const call *original) {
    for (slot s = 0; s < SLOTS; s++) {
        int64_t bytes = lq_tensor_bytes(&c->t[s]), known = lq_tensor_bytes(&original->t[s]);
        if (bytes < 0) bytes = 1;
        c->t[s].data = bytes > 0 && bytes <= MOST_BYTES ? scratch(bytes) : NULL;
        for (int64_t at = 0; c->t[s].data && !is_output(s) && known > 0 && at < bytes; at += known)
            memcpy((char *)c->t[s].data + at, original->t[s].data, least(known, bytes - at));
    }
}

/* Gives one of attention's inputs any stride on one axis, and exactly the memory that it spans. */
static void restride(call *c, uint64_t where, int64_t stride) {
    static lq_strided views[SLOTS];
    const slot s = where % Y;
    if (c->op != ATTENTION || !c->t[s].data || lq_tensor_bytes(&c->t[s]) <= 0 || c->t[s].rank > 4)
        return;
    c->views = memset(views, 0, sizeof views);
    lq_strided *view = &views[s];
    *view = lq_strided_view(c->t[s]);
    view->strides[where / Y % view->rank] = stride;
    const bool has_rows = s != KEY_SCALE && s != VALUE_SCALE;
    double bytes = has_rows ? (double)row_bytes(&c->t[s]) : sizeof(float);
    for (int axis = 0; axis < view->rank - has_rows; axis++)
        bytes += (double)(view->shape[axis] - 1) * (double)view->strides[axis];
    view->data = bytes > 0 && bytes <= MOST_BYTES ? scratch((int64_t)bytes) : NULL;
}

static bool is_untouched(const lq_tensor *t) {
    const uint8_t *bytes = t->data;
    int64_t size = lq_tensor_bytes(t);
    return !bytes || size < 1 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, size - 1) == 0);
}

/* The reference loops over empty axes, takes no strides, and bounds no sum that overflows. */
static bool suits_reference(const call *c) {
    if (is_product(c->op) || c->op == ATTENTION || c->op == FEEDBACK_QUANT ||
        c->ksize[0] > MOST_BYTES || c->ksize[1] > MOST_BYTES)
        return false;
    if (c->search && c->op != BLOCK_QUANT && c->op != MX_QUANT && c->op != NV_QUANT) return false;
    call usual = typical_call(c->op, 1, 2);
    for (slot s = 0; s < SLOTS; s++) {
        const lq_tensor *t = &c->t[s];
        if (!is_present(t)) continue;
        if (t->row_stride || !t->data || lq_tensor_bytes(t) < 0) return false;
        if (is_output(s) && !is_present(&usual.t[s])) return false;
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    input = data;
    input_end = data + size;
    operator_id op = take(1) % OPERATORS;
    uint64_t setting = take(1);
    seed(take(4));
    call original = random_call(op, (int64_t)(setting % 4) * 60), c = original;
    const uint64_t strided = op == ATTENTION ? take(1) : 0;
    const int64_t stride = strided ? take_integer() : 0;
    while (input < input_end) edit(&c, &original);
    allocate(&c, &original);
    if (strided) restride(&c, strided, stride);

    host h = {SHUFFLED, (int)(setting / 4 % 3) + 1, USUAL_MODE};
    lq_isa isa = setting / 16 % (LQ_ISA_NEON + 1);
    lq_context context = context_of(h, isa);
    c.packed.size = packed_size(&c, &context);
    if (c.packed.size > MOST_BUFFER_BYTES) c.packed.size = 0;
    if (c.packed.size || op != LINEAR)
        c.workspace.size = workspace_size(&c, &context) - (setting >= 248);
    if (c.workspace.size > MOST_BUFFER_BYTES) c.workspace.size = 0;
    c.workspace.data = c.workspace.size ? malloc(c.workspace.size) : NULL;
    c.packed.data = scratch((int64_t)c.packed.size);

    outcome result = invoke_from(h, isa, &c);
    if (result.status && !result.error.message[0]) FAIL_CALL(&c, "refused without a message");
    for (slot s = Y; result.status && s < SLOTS; s++)
        if (!is_untouched(&c.t[s]))
            FAIL_CALL(&c, "refused after writing: %s", result.error.message);
    if (!result.status && suits_reference(&c)) check(&c, PLAINLY);
    free(c.workspace.data);
    free_scratch();
    return 0;
}
