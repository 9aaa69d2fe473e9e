/* What a program may do with packed weights: copy them, share them between threads, fill them
 * expert by expert, and unpack them again. */
#include <stdatomic.h>

#include "support/stack.h"
#include "support/suite.h"

static lq_context context;

static lq_buffer new_buffer(size_t size, int shift, int filler) {
    uint8_t *memory = scratch((int64_t)size + shift);
    return (lq_buffer){memset(memory + shift, filler, size), size};
}

/* Visits random calls on each back end. Each holds its outputs, and has an unfilled `packed`. */
static void for_each_layer(bool with_experts, void (*visit)(call c)) {
    for (int64_t left = by_effort(12, 100, 2000); left > 0; free_scratch()) {
        const int64_t m = PICK(1, 3, 20), n = between(1, 70);
        call c = random_linear(m, n, one_in(2) ? between(1, 300) : PICK(32, 128, 256));
        if (with_experts && c.t[W].rank == 2) continue;
        left--;
        FOR_EACH_BACK_END (isa) {
            context = plain_context(isa);
            invoke_plainly(&c, isa);
            c.packed = new_buffer(packed_size(&c, &context), (int)below(64), 0xFF);
            visit(c);
        }
    }
}

/* The call with its own y and workspace, and with nothing of the weights but `packed`. */
static call using_packed(const call *c) {
    call user = *c;
    add_outputs(&user, c->t[Y].type);
    user.already_packed = true;
    user.workspace = new_buffer(workspace_size(&user, &context), 0, 0xFF);
    return user;
}

static void expect_same_y(const call *user, const call *c) {
    if (first_difference(&user->t[Y], &c->t[Y]) >= 0)
        FAIL_CALL(c, "gave another y on %s", lq_isa_name(context.isa));
}

static void check_packed(const call *c) {
    const call user = using_packed(c);
    assert_int_equal(invoke(&user, &context, NULL), LQ_OK);
    expect_same_y(&user, c);
}

/* The copy has another alignment and is read-only, and the original is gone. */
static void check_copy(call c) {
    assert_int_equal(pack(&c, &context, NULL), LQ_OK);
    const size_t shift = PICK(0, 1, 16, 40), size = c.packed.size + shift;
    uint8_t *map = map_pages(size);
    allow_access(map, size, true);
    memcpy(map + shift, c.packed.data, c.packed.size);
    memset(c.packed.data, 0x7B, c.packed.size);
    allow_access(map, size, false);
    c.packed.data = map + shift;
    check_packed(&c);
    unmap_pages(map, size);
}

static void can_be_copied(void) { for_each_layer(false, check_copy); }

/* Work that threads share out among themselves. */
static struct {
    call calls[8];
    lq_linear_pack_options options[8];
    atomic_int next, failures;
} team;

static int take_turn(void) {
    return atomic_fetch_add_explicit(&team.next, 1, memory_order_relaxed);
}

static void run_team(int count, void *(*body)(void *)) {
    team.next = team.failures = 0;
    run_on_threads(count, body, NULL);
    assert_int_equal(team.failures, 0);
}

static void *multiply(void *unused) {
    if (invoke(&team.calls[take_turn()], &context, NULL)) team.failures++;
    return unused;
}

static void check_sharing(call c) {
    assert_int_equal(pack(&c, &context, NULL), LQ_OK);
    for (int i = 0; i < 2; i++) team.calls[i] = using_packed(&c);
    run_team(2, multiply);
    for (int i = 0; i < 2; i++) expect_same_y(&team.calls[i], &c);
}

static void threads_can_share_them(void) { for_each_layer(false, check_sharing); }

/* Views of the weights' tensors for some of the experts. */
static call some_experts(const call *c, int64_t first, int64_t count) {
    call part = *c;
    const int64_t n = c->t[W].shape[1];
    FOR_EACH (slot, s, W, W_SCALE, W_SHIFT)
        if (is_present(&c->t[s])) part.t[s] = slice(&c->t[s], first, count);
    if (c->t[W_TENSOR_SCALE].shape[0] > 1)
        part.t[W_TENSOR_SCALE] = slice(&c->t[W_TENSOR_SCALE], first * n, count * n);
    return part;
}

static void *pack_part(void *unused) {
    if (pack(&team.calls[take_turn()], &context, NULL)) team.failures++;
    return unused;
}

/* The parts are of any sizes, and the last comes first. */
static void check_packing_in_parts(call c) {
    const int64_t experts = c.t[W].shape[0];
    int parts = 0;
    for (int64_t end = experts; end > 0; parts++) {
        const int64_t first = one_in(2) ? end - 1 : below(end);
        team.options[parts] = (lq_linear_pack_options){sizeof *team.options, c.row_block,
                                                       c.col_block, experts, .first_expert = first};
        team.calls[parts] = some_experts(&c, first, end - first);
        team.calls[parts].own_options = &team.options[parts];
        end = first;
    }
    c.packed = new_buffer(packed_size(&team.calls[0], &context), 0, 0xFF);
    for (int i = 0; i < parts; i++) team.calls[i].packed = c.packed;
    run_team(parts, pack_part);
    check_packed(&c);
}

static void threads_can_pack_expert_by_expert(void) {
    for_each_layer(true, check_packing_in_parts);
}

/* Views of one matrix of weights and its scales, for some of its rows. */
static call some_rows(const call *c, int64_t first, int64_t count) {
    call part = *c;
    const int64_t height = block_length(c->row_block, c->t[W].shape[c->t[W].rank - 2]);
    FOR_EACH (slot, s, W, W_SCALE, W_SHIFT) {
        if (!is_present(&c->t[s])) continue;
        const lq_tensor rows = as_rows(&c->t[s]);
        const int64_t step = s == W ? 1 : height;
        part.t[s].data = slice(&rows, first / step, 0).data;
        part.t[s].shape[part.t[s].rank - 2] = ceil_div(count, step);
    }
    if (c->t[W_TENSOR_SCALE].shape[0] > 1)
        part.t[W_TENSOR_SCALE] = slice(&c->t[W_TENSOR_SCALE], first, count);
    return part;
}

/* Two ranges, if the blocks leave a place to cut the rows. The second is packed first. */
static void check_packing_in_ranges(call c) {
    if (c.t[W].rank == 3) return;
    const int64_t n = c.t[W].shape[0], step = LQ_LINEAR_ROW_STEP, cut = below(n) / step * step;
    if (cut % block_length(c.row_block, n)) return;
    for (int i = 0; i < 2; i++) {
        const int64_t first = i ? 0 : cut;
        team.options[i] = (lq_linear_pack_options){sizeof *team.options, c.row_block, c.col_block,
                                                   .rows = n, .first_row = first};
        team.calls[i] = some_rows(&c, first, i ? cut : n - cut);
        team.calls[i].own_options = &team.options[i];
    }
    assert_int_equal(packed_size(&team.calls[0], &context), c.packed.size);
    run_team(cut ? 2 : 1, pack_part);
    check_packed(&c);
}

static void threads_can_pack_ranges_of_rows(void) {
    for_each_layer(false, check_packing_in_ranges);
}

/* Unpacks into staged tensors, with guard pages and gaps between rows, and wants those of `want`. */
static void expect_unpacked(call want, lq_linear_unpack_options options) {
    call targets = new_call(CAST);
    FOR_EACH (slot, s, W, W_SCALE, W_SHIFT, W_TENSOR_SCALE)
        if (is_present(&want.t[s]) && (s == W || !one_in(5))) {
            targets.t[s] = tensor_like(&want.t[s], want.t[s].type);
            fill_bytes(&targets.t[s]);
        }
    const layout l = {.gapped = below(ALL_SLOTS + 1), .gap = 3};
    const call got = stage(&targets, &targets, l, &context);
    lq_error error;
    if (lq_linear_unpack(&context, want.packed, &got.t[W], argument(&got, W_SCALE),
                         argument(&got, W_SHIFT), argument(&got, W_TENSOR_SCALE), &options, &error))
        FAIL_CALL(&want, "refused on %s: %s", lq_isa_name(context.isa), error.message);
    FOR_EACH (slot, s, W, W_SCALE, W_SHIFT, W_TENSOR_SCALE)
        if (!staged_holds(&got, s, &want.t[s]))
            FAIL_CALL(&want, "on %s, from expert %d and row %d", lq_isa_name(context.isa),
                      (int)options.first_expert, (int)options.first_row);
}

static void check_unpacking(call c) {
    FOR_EACH (slot, s, W, W_SCALE, W_SHIFT) {
        if (!is_present(&c.t[s])) continue;
        c.t[s] = tensor_like(&c.t[s], c.t[s].type);
        fill_bytes(&c.t[s]);
    }
    assert_int_equal(pack(&c, &context, NULL), LQ_OK);
    lq_linear_unpack_options options = LQ_LINEAR_UNPACK_DEFAULTS;
    expect_unpacked(c, options);

    if (c.t[W].rank == 3) {
        const int64_t experts = c.t[W].shape[0];
        options.first_expert = below(experts);
        const int64_t count = between(1, experts - options.first_expert);
        expect_unpacked(some_experts(&c, options.first_expert, count), options);
        c = some_experts(&c, options.first_expert, 1);
    }
    const int64_t n = c.t[W].shape[c.t[W].rank - 2], height = block_length(c.row_block, n);
    options.first_row = below(n) / height * height;
    expect_unpacked(some_rows(&c, options.first_row, between(1, n - options.first_row)), options);
}

static void unpacking_gives_the_bytes_back(void) { for_each_layer(false, check_unpacking); }

/* The weights that the separate calls give, with their scales rounded to bf16. */
static void quantise_by_hand(const lq_tensor *floats, call *layer) {
    call blocks = new_call(BLOCK_QUANT);
    blocks.t[X] = *floats;
    blocks.col_block = layer->col_block;
    blocks.search = layer->t[W].type == LQ_INT4;
    add_outputs(&blocks, layer->t[W].type);
    invoke_plainly(&blocks, context.isa);
    lq_weight w = LQ_WEIGHT_DEFAULTS;
    w.codes = layer->t[W];
    w.scale = layer->t[W_SCALE] = tensor_like(&blocks.t[Y_SCALE], LQ_BF16);
    w.col_block_size = layer->col_block;
    assert_int_equal(lq_cast(&context, &blocks.t[Y_SCALE], &w.scale, NULL, NULL), LQ_OK);
    assert_int_equal(lq_weight_encode(&context, floats, &w, NULL), LQ_OK);
}

static void floats_are_quantised_as_they_are_packed(void) {
    for (int64_t left = by_effort(6, 60, 1000); left > 0; left--, free_scratch()) {
        const int64_t n = between(1, 70), k = 2 * between(1, one_in(2) ? 40 : 400);
        call c = plain_call(LINEAR, PICK(LQ_INT4, LQ_INT8), LQ_F32, n, k);
        const lq_tensor floats = TENSOR(PICK(FLOATS), n, k);
        c.col_block = PICK(16, 32, 64, 128);
        fill_ordinary(&floats, (int)between(-8, 8));
        fill_ordinary(&c.t[X], 0);
        FOR_EACH_BACK_END (isa) {
            context = plain_context(isa);
            quantise_by_hand(&floats, &c);
            c.packed = (lq_buffer){0};
            invoke_plainly(&c, isa);
            const lq_linear_pack_options options = {sizeof options, 1, c.col_block,
                                                    .quantize_to = c.t[W].type};
            call direct = c;
            direct.t[W] = floats;
            direct.t[W_SCALE] = (lq_tensor){0};
            direct.own_options = &options;
            c.packed = direct.packed = new_buffer(packed_size(&direct, &context), 0, 0xFF);
            team.calls[0] = direct;
            team.next = team.failures = 0;
            assert_in_range(stack_used_by(pack_part, NULL), 0, STACK_LIMIT);
            assert_int_equal(team.failures, 0);
            check_packed(&c);
            expect_unpacked(c, (lq_linear_unpack_options)LQ_LINEAR_UNPACK_DEFAULTS);
        }
    }
}

static void are_hardly_larger_than_stored_weights(void) {
    static const struct {
        lq_type type, scale_type;
        int64_t row_block, col_block;
    } formats[] = {{LQ_E2M1, LQ_E8M0, 1, 32},
                   {LQ_E2M1, LQ_E4M3, 1, 16},
                   {LQ_INT4, LQ_F16, 1, 32},
                   {LQ_INT8, LQ_F16, 1, 32},
                   {LQ_E4M3, LQ_F32, 128, 128}};
    for (int i = 0; i < COUNT(formats); i++) {
        call c = new_call(LINEAR);
        c.row_block = formats[i].row_block;
        c.col_block = formats[i].col_block;
        c.t[W] = lq_matrix(NULL, formats[i].type, 4096, 4096);
        c.t[W_SCALE] =
            lq_matrix(NULL, formats[i].scale_type, 4096 / c.row_block, 4096 / c.col_block);
        const int64_t stored = lq_tensor_bytes(&c.t[W]) + lq_tensor_bytes(&c.t[W_SCALE]);
        FOR_EACH_BACK_END (isa) {
            context = plain_context(isa);
            assert_in_range(packed_size(&c, &context), stored, stored * 103 / 100);
        }
    }
}

SUITE(TEST(can_be_copied), TEST(threads_can_share_them), TEST(threads_can_pack_expert_by_expert),
      TEST(threads_can_pack_ranges_of_rows), TEST(floats_are_quantised_as_they_are_packed),
      TEST(unpacking_gives_the_bytes_back), TEST(are_hardly_larger_than_stored_weights))
