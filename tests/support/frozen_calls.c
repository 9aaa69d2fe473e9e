#include "support/frozen_calls.h"

#include <float.h>
#include <math.h>

#include "reference/gguf.h"
#include "support/random.h"

static lq_type any_float(void) { return PICK(LQ_F32, LQ_F16, LQ_BF16, LQ_BF16); }
static lq_type any_amct_type(void) { return PICK(LQ_F16, LQ_F32, LQ_F64); }
static lq_type any_static_format(void) { return PICK(LQ_E4M3, LQ_E5M2, LQ_HIF8, LQ_INT8, LQ_INT4); }
static lq_type any_format(void) { return one_in(6) ? LQ_E2M1 : any_static_format(); }
static lq_type any_scale_type(void) { return PICK(LQ_F32, LQ_F32, LQ_F16, LQ_BF16, LQ_E8M0); }

static int64_t any_width(lq_type type) {
    int64_t width =
        one_in(4) ? between(1, 70) : PICK(0, 16, 32, 32, 64, 128, 128, 128, 192, 256, INT64_MAX);
    return bits_of(type) == 4 ? width - width % 2 : width;
}

static int64_t any_height(void) { return PICK(1, 1, 1, 1, 0, 2, 3, 16, 128, INT64_MAX); }

/* Rows of 4-bit codes must have an even length. */
static int64_t packable(int64_t cols, lq_type type) {
    return bits_of(type) == 4 ? cols + cols % 2 : cols;
}

/* A tensor of awkward values, whose rows are spread over its leading axes. Only a single row can
 * have rank 1. */
static lq_tensor any_rank(lq_type type, int64_t rows, int64_t cols, int least_rank, int most_rank) {
    int rank = (int)between(rows == 1 ? least_rank : 2, one_in(2) ? 3 : most_rank);
    int64_t shape[LQ_MAX_RANK];
    shape[rank - 1] = cols;
    for (int axis = 0; axis < rank - 2; axis++) {
        shape[axis] = between(1, 3);
        if (rows % shape[axis]) shape[axis] = 1;
        rows /= shape[axis];
    }
    if (rank > 1) shape[rank - 2] = rows;
    if (rank > 2 && one_in(2)) {
        shape[rank - 2] = shape[0];
        shape[0] = rows;
    }
    lq_tensor t = new_tensor(type, rank, shape);
    fill_awkward(&t);
    return t;
}

static lq_tensor any_groups(int64_t rows, int64_t count, lq_group_list_type list_type) {
    lq_tensor list = TENSOR(PICK(LQ_INT32, LQ_INT64), count);
    for (int64_t g = 0, end = 0; g < count; g++) {
        int64_t size = least(rows - end, one_in(4) ? 0 : below(2 * rows / count + 2));
        if (g == count - 1) size = rows - end;
        end += size;
        put_bits(&list, g, list_type == LQ_GROUP_COUNTS ? size : end);
    }
    return list;
}

/* A scale or an offset: one value, or one for each column or row, as a vector or with x's rank. */
static lq_tensor any_parameter(const lq_tensor *x, lq_type type) {
    int axis = x->rank - (int)between(1, least(x->rank, 2));
    int64_t count = one_in(3) ? 1 : x->shape[axis];
    int64_t shape[LQ_MAX_RANK] = {1, 1, 1, 1, 1, 1, 1, 1};
    shape[axis] = count;
    lq_tensor t = one_in(2) ? TENSOR(type, count) : new_tensor(type, x->rank, shape);
    fill_awkward(&t);
    return t;
}

static void choose_block_attributes(call *c, lq_type format) {
    c->row_block = any_height();
    c->col_block = any_width(format);
    c->group_list_type = PICK(LQ_GROUP_ENDS, LQ_GROUP_COUNTS);
    if (c->op == BLOCK_DEQUANT) return;
    if (one_in(5)) c->min_scale = PICK_REAL(0.3f, 7, 1000, 1e-40f, FLT_MAX);
    if (one_in(5)) c->scale_floor = PICK_REAL(1e-4f, 0.011f, 3, 1e-40f, FLT_MAX);
    if (one_in(3)) c->dst_type_max = PICK_REAL(15, 15, 224, 32768, 0.37f, 1e-40f);
    c->pow2_scale = one_in(5);
}

static void choose_attributes(call *c, lq_type x_type, lq_type y_type) {
    bool rounds =
        c->op == CAST || c->op == BLOCK_QUANT || c->op == GROUPED_QUANT_MAX || c->op == QUANT;
    if (rounds && y_type == LQ_HIF8)
        c->round_mode = PICK(LQ_ROUND_DEFAULT, LQ_ROUND_ROUND, LQ_ROUND_HYBRID);
    else if (rounds && !is_float(y_type))
        c->round_mode = PICK(LQ_ROUND_DEFAULT, LQ_ROUND_RINT);

    switch (c->op) {
    case CAST: c->saturate = one_in(2); break;
    case BLOCK_QUANT:
    case BLOCK_DEQUANT: choose_block_attributes(c, is_float(y_type) ? x_type : y_type); break;
    case MX_QUANT: c->dst_type_max = largest_value(y_type) * PICK_REAL(0, 0, 1, 1.25f, 2); break;
    case NV_QUANT:
        if (one_in(2)) c->tensor_scale = one_in(4) ? random_f32(-149, 127) : random_f32(-14, 2);
        break;
    case ANTI_QUANT:
    case QUANT: c->sqrt_mode = !is_fp8(x_type) && one_in(3); break;
    case AMCT_QUANT: c->quant_bits = (int)between(2, 16); /* fall through */
    case AMCT_WEIGHT_QUANT: c->simulated_type = PICK(LQ_INT8, LQ_INT8, LQ_INT4); break;
    case AMCT_DEQUANT:
        c->data_format = PICK(LQ_NHWC, LQ_NCHW);
        c->ksize[0] = PICK(1, 1, 2, 3, 7);
        c->ksize[1] = PICK(1, 1, 2, 3, 7);
        break;
    default: break;
    }
}

static void add_deq_scale(call *c) {
    const lq_tensor *x = &c->t[X];
    int64_t channels = c->data_format == LQ_NCHW ? x->shape[1] : cols_of(x);
    if (one_in(3)) channels = 1;
    lq_tensor scales = TENSOR(LQ_F32, channels);
    fill_awkward(&scales);
    c->t[SCALE] = TENSOR(LQ_UINT64, channels);
    bool shifted = one_in(2);
    for (int64_t i = 0; i < channels; i++) {
        uint64_t shift = shifted ? PICK(0, 1, 2, 5, 16) : 0, ignored = random_bits();
        put_bits(&c->t[SCALE], i, ignored << 40 | shift << 32 | get_bits(&scales, i));
    }
}

/* The inputs other than x. */
static void add_parameters(call *c) {
    lq_tensor *t = c->t;
    switch (c->op) {
    case BLOCK_QUANT:
    case BLOCK_DEQUANT:
        if (one_in(3))
            t[GROUPS] =
                any_groups(t[X].shape[t[X].rank - 2], PICK(1, 2, 5, 40), c->group_list_type);
        if (c->op == BLOCK_QUANT) break;
        t[SCALE] = new_block_scale(&t[X], &t[GROUPS], c->row_block, c->col_block, any_scale_type());
        fill_awkward(&t[SCALE]);
        break;
    case GROUPED_QUANT_MAX:
        t[GROUPS] = any_groups(t[X].shape[0], PICK(1, 1, 2, 5, 40, 700), LQ_GROUP_ENDS);
        t[SCALE] = tensor_like(&t[GROUPS], LQ_F32);
        fill_awkward(&t[SCALE]);
        for (int64_t g = 0; g < t[SCALE].shape[0]; g++)
            if (!isfinite(get(&t[SCALE], g))) put(&t[SCALE], g, FLT_MAX);
        break;
    case ANTI_QUANT:
    case QUANT:
        t[SCALE] = any_parameter(&t[X], is_fp8(t[X].type) ? LQ_F32 : PICK(LQ_F32, LQ_BF16));
        if (one_in(2)) break;
        t[OFFSET] = tensor_like(&t[SCALE], t[SCALE].type);
        fill_awkward(&t[OFFSET]);
        break;
    case AMCT_QUANT:
    case AMCT_ANTI_QUANT:
        c->scale = one_in(2) ? random_f32(-4, 8) : PICK_REAL(1, 2, -0.5f, 0, 1e-40f, 1e30f);
        c->offset = PICK_REAL(0, 0, -128, 3, 0.3f, -7.5f, 1e-40f);
        break;
    case AMCT_WEIGHT_QUANT: t[OFFSET] = any_parameter(&t[X], LQ_INT8); break;
    case AMCT_DEQUANT: add_deq_scale(c); break;
    default: break;
    }
}

static call random_elementwise(operator_id op, int64_t rows, int64_t cols) {
    lq_type x_type = any_float(), y_type = any_float();
    switch (op) {
    case CAST:
        if (one_in(3))
            x_type = one_in(7) ? LQ_E8M0 : any_format();
        else if (!one_in(4))
            y_type = any_format();
        break;
    case BLOCK_QUANT:
    case QUANT: y_type = any_static_format(); break;
    case BLOCK_DEQUANT: x_type = any_format(); break;
    case MX_QUANT: y_type = PICK(LQ_E2M1, LQ_E4M3, LQ_E5M2); break;
    case NV_QUANT: y_type = LQ_E2M1; break;
    case AMAX: y_type = LQ_F32; break;
    case GROUPED_QUANT_MAX: y_type = PICK(LQ_E4M3, LQ_E5M2, LQ_HIF8); break;
    case ANTI_QUANT: x_type = any_static_format(); break;
    default: /* the AMCT operators */
        y_type = any_amct_type();
        x_type = op == AMCT_WEIGHT_QUANT ? LQ_INT8 : y_type;
    }
    call c = new_call(op);
    c.null_options = one_in(8);
    if (!c.null_options) choose_attributes(&c, x_type, y_type);
    bool blocks = op == BLOCK_QUANT || op == BLOCK_DEQUANT;
    bool needs_rows = blocks || op == GROUPED_QUANT_MAX || c.data_format == LQ_NCHW;
    c.t[X] = any_rank(x_type, rows, packable(packable(cols, x_type), y_type), needs_rows ? 2 : 1,
                      blocks ? 3 : LQ_MAX_RANK);
    add_parameters(&c);
    add_outputs(&c, y_type);
    return c;
}

/* Now and then, makes one element NaN or infinite, if the type can. */
static void maybe_poison(const lq_tensor *t) {
    if (!one_in(12) || !is_present(t) || count_of(t) == 0) return;
    int64_t i = below(count_of(t));
    put_unsaturated(t, i, PICK_REAL(NAN, INFINITY, -INFINITY));
}

/* Fills t with ordinary values, of which one is now and then poisoned. */
static lq_tensor ordinary(lq_tensor t, int exponent) {
    fill_ordinary(&t, exponent);
    maybe_poison(&t);
    return t;
}

/* Sometimes so small that sums are subnormal. */
static int any_exponent(lq_type type) {
    return (int)(type == LQ_F16 ? PICK(0, 4, 12, -12) : PICK(0, 0, 4, 4, 30, -30, -128));
}

call random_flat(operator_id op, int64_t tokens, int64_t m, int64_t n) {
    call c = new_call(op);
    lq_type y_type = any_float();
    if (op == FLAT_QUANT) {
        if (m * n % 2) n += n < LQ_FLAT_MAX_SIDE ? 1 : -1;
        y_type = n % 2 || one_in(2) ? LQ_E2M1 : LQ_INT4;
    }
    c.prepacked = one_in(2);
    c.null_options = one_in(8);
    if (!c.null_options) {
        c.p1_transposed = one_in(2);
        c.clip_ratio = PICK_REAL(1, 1, 0.9f, 0.31f, 1e-40f);
        c.dst_type_max = PICK_REAL(0, 0, 6, 7.3f, 12);
    }
    lq_type x_type = any_float(), factor_type = c.prepacked ? any_float() : x_type;
    c.t[X] = ordinary(TENSOR(x_type, tokens, m, n), any_exponent(x_type));
    if (tokens > 1 && one_in(4)) memset(c.t[X].data, 0, m * row_bytes(&c.t[X]));
    c.t[P1] = ordinary(TENSOR(factor_type, m, m), 0);
    if (!one_in(4)) c.t[P2] = ordinary(TENSOR(factor_type, n, n), 0);
    add_outputs(&c, y_type);
    return c;
}

call random_matmul(int64_t m, int64_t n, int64_t k) {
    call c = new_call(MATMUL);
    lq_type a_type = any_float(), w_type = any_format();
    if (one_in(3)) {
        a_type = PICK(LQ_INT8, LQ_INT4);
        w_type = PICK(LQ_INT8, LQ_INT4);
    } else if (one_in(4)) {
        a_type = any_format();
    }
    k = packable(packable(k, a_type), w_type);
    c.null_options = one_in(8);
    if (!c.null_options) {
        c.row_block = any_height();
        c.col_block = any_width(w_type);
        c.a_col_block = one_in(3) || c.col_block % 2 ? any_width(a_type) : PICK(0, c.col_block);
    }
    c.t[X] = ordinary(TENSOR(a_type, m, k), any_exponent(a_type));
    if (!is_float(a_type))
        c.t[SCALE] =
            ordinary(new_block_scale(&c.t[X], NULL, 1, c.a_col_block, any_scale_type()), 0);
    if (one_in(4)) {
        c.t[GROUPS] = any_groups(m, between(1, 4), LQ_GROUP_ENDS);
        c.t[W] = ordinary(TENSOR(w_type, c.t[GROUPS].shape[0], n, k), 0);
    } else {
        c.t[W] = ordinary(TENSOR(w_type, n, k), 0);
    }
    lq_type scale_type = any_scale_type();
    c.t[W_SCALE] =
        ordinary(new_block_scale(&c.t[W], NULL, c.row_block, c.col_block, scale_type), -4);
    add_outputs(&c, LQ_F32);
    return c;
}

static void add_linear_weights(call *c, lq_tensor w) {
    lq_tensor *t = c->t;
    t[W] = ordinary(w, 0);
    if (one_in(3)) t[W_TENSOR_SCALE] = ordinary(TENSOR(LQ_F32, one_in(2) ? 1 : rows_of(&w)), 0);
    if (is_float(w.type)) return;
    lq_type scale_type = one_in(5) ? LQ_E4M3 : any_scale_type();
    if (!c->null_options && w.type == LQ_E2M1 && one_in(2)) { /* MXFP4 or NVFP4 */
        c->row_block = 1;
        c->col_block = PICK(16, 32);
        scale_type = c->col_block == 16 ? LQ_E4M3 : LQ_E8M0;
    }
    t[W_SCALE] = ordinary(new_block_scale(&w, NULL, c->row_block, c->col_block, scale_type), -4);
    if (is_integer(w.type) && one_in(3))
        t[W_SHIFT] = ordinary(tensor_like(&t[W_SCALE], any_float()), -1);
}

call frozen_linear(int64_t m, int64_t n, int64_t k) {
    call c = new_call(LINEAR);
    lq_tensor *t = c.t;
    const lq_type x_type = one_in(4) ? PICK(LQ_INT8, LQ_INT4, LQ_E2M1) : any_float();
    const lq_type w_type = PICK(LQ_E4M3, LQ_E5M2, LQ_HIF8, LQ_E2M1, LQ_INT8, LQ_INT4, LQ_E2M1,
                                LQ_INT4, LQ_INT8, LQ_F16, LQ_BF16);
    k = packable(packable(k, x_type), w_type);
    c.null_options = one_in(10);
    if (!c.null_options) {
        c.row_block = any_height();
        c.col_block = PICK(0, 16, 32, 32, 32, 64, 96, 128, 256, INT64_MAX - 31);
        c.a_col_block = PICK(32, 32, 32, 0, 64, 96, 128, INT64_MAX - 31);
        c.precise = one_in(4);
    }
    const int64_t experts = one_in(4) ? between(1, 5) : 0;
    add_linear_weights(&c, experts ? TENSOR(w_type, experts, n, k) : TENSOR(w_type, n, k));
    if (one_in(2)) {
        const lq_type type = any_float();
        t[BIAS] = ordinary(experts ? TENSOR(type, experts, n) : TENSOR(type, n), 2);
    }

    t[X] = TENSOR(x_type, m, k);
    if (experts) {
        const int64_t chosen = between(1, 3);
        t[EXPERT_IDS] = TENSOR(PICK(LQ_INT32, LQ_INT64), m, chosen);
        for (int64_t i = 0; i < m * chosen; i++)
            put_bits(&t[EXPERT_IDS], i, between(-1, experts - 1));
        if (one_in(2)) t[X] = TENSOR(x_type, m, chosen, k);
    } else if (one_in(4)) {
        t[X] = any_rank(x_type, m, k, 1, LQ_MAX_RANK);
    }
    t[X] = ordinary(t[X], any_exponent(x_type));
    if (!is_float(x_type))
        t[SCALE] = ordinary(new_row_scale(&t[X], c.a_col_block, any_scale_type()), 0);
    add_outputs(&c, any_float());
    return c;
}

static int64_t in_whole_blocks(lq_type type, int64_t count) {
    return ceil_div(count, gguf_block_of(type).elements) * gguf_block_of(type).elements;
}

/* Like `ordinary`, for the factors of the first block. */
static lq_tensor ordinary_blocks(lq_tensor t) {
    const gguf_block form = gguf_block_of(t.type);
    fill_ordinary(&t, 0);
    FOR_EACH (int, at, form.d_at, form.min_at) {
        if (at < 0 || !count_of(&t)) continue;
        const lq_tensor factor = lq_vector((uint8_t *)t.data + at, LQ_F16, 1);
        maybe_poison(&factor);
    }
    return t;
}

call random_gguf_linear(lq_type type, int64_t m, int64_t n, int64_t k) {
    call c = frozen_linear(m, n, in_whole_blocks(type, k));
    c.t[W] = ordinary_blocks(tensor_like(&c.t[W], type));
    c.t[W_SCALE] = c.t[W_SHIFT] = (lq_tensor){0};
    c.row_block = 1;
    return c;
}

call random_gguf_cast(lq_type type, int64_t rows, int64_t cols) {
    call c = new_call(CAST);
    c.t[X] = ordinary_blocks(TENSOR(type, rows, in_whole_blocks(type, cols)));
    add_outputs(&c, any_float());
    return c;
}

/* Each step swaps a place with one before it, among `count` places that are `step` apart. */
static void shuffle(const lq_tensor *order, int64_t first, int64_t count, int64_t step) {
    for (int64_t i = 1; i < count; i++) {
        const int64_t a = first + i * step, b = first + below(i + 1) * step;
        for (int64_t j = 0; j < step; j++) {
            const uint64_t kept = get_bits(order, a + j);
            put_bits(order, a + j, get_bits(order, b + j));
            put_bits(order, b + j, kept);
        }
    }
}

call random_feedback(lq_type codes, lq_type scales, int64_t rows, int64_t cols, int64_t width) {
    call c = new_call(FEEDBACK_QUANT);
    lq_tensor *t = c.t;
    c.col_block = width = codes == LQ_Q4_K ? 32 : codes == LQ_Q6_K ? 16 : width;
    cols = is_gguf(codes) ? in_whole_blocks(codes, cols) : ceil_div(cols, width) * width;
    t[X] = TENSOR(any_float(), rows, cols);
    const int exponent = (int)PICK(-4, -4, 0, 10, -16);
    fill_ordinary(&t[X], exponent);
    if (rows && one_in(4)) memset(t[X].data, 0, row_bytes(&t[X]) / 4 * 2);
    t[P1] = TENSOR(LQ_F32, cols, cols);
    fill_ordinary(&t[P1], -2);
    for (int64_t j = 0; j < cols; j++) put(&t[P1], j * cols + j, random_f32(-3, 3));
    if (scales == LQ_E4M3 && codes == LQ_E2M1 && !one_in(4))
        t[W_TENSOR_SCALE] = filled(TENSOR(LQ_F32, 1), random_f32(exponent - 13, exponent + 3));
    if (!one_in(4)) {
        t[CELLS] = TENSOR(LQ_INT32, cols);
        for (int64_t i = 0; i < cols; i++) put_bits(&t[CELLS], i, i);
        shuffle(&t[CELLS], 0, cols / width, width);
        for (int64_t first = 0; first < cols; first += width) shuffle(&t[CELLS], first, width, 1);
    }
    if (!is_gguf(codes)) t[Y_SCALE].type = scales;
    add_outputs(&c, codes);
    return c;
}

call any_feedback(int64_t rows, int64_t cols) {
    const lq_type codes = PICK(LQ_INT4, LQ_INT4, LQ_E2M1, LQ_E2M1, LQ_E2M1, LQ_Q4_K);
    const lq_type scales = codes == LQ_INT4 ? any_float() : PICK(LQ_E4M3, LQ_E8M0);
    return random_feedback(codes, scales, rows, cols,
                           one_in(20) ? 256 : PICK(16, 16, 32, 32, 48, 128));
}

void add_channel_scale(call *c) {
    c->null_options = false;
    c->t[CHANNEL_SCALE] = ordinary(TENSOR(LQ_F32, c->t[X].shape[1] * c->t[X].shape[2]), 2);
}

void add_e4m3_scales(call *c) {
    lq_tensor *scale = &c->t[c->op == MATMUL ? W_SCALE : SCALE];
    *scale = ordinary(tensor_like(scale, LQ_E4M3), 0);
}

void add_search(call *c) {
    lq_tensor *x = &c->t[X], *importance = &c->t[IMPORTANCE];
    c->null_options = false;
    c->search = true;
    c->round_mode = LQ_ROUND_DEFAULT;
    c->row_block = 1;
    c->col_block -= c->col_block % 2;
    c->dst_type_max = c->op == MX_QUANT ? PICK_REAL(0, 0, 6, 7, 12) : 0;
    if (cols_of(x) % 2) x->shape[x->rank - 1]--;
    add_outputs(c, c->op == BLOCK_QUANT ? LQ_INT4 : LQ_E2M1);
    if (one_in(2)) return;
    *importance = TENSOR(LQ_F32, cols_of(x));
    const int exponent = (int)PICK(0, 0, 0, -60, 60);
    for (int64_t i = 0; i < cols_of(x); i++)
        put(importance, i, one_in(8) ? 0 : random_f32(exponent - 10, exponent + 10));
}

call frozen_call_of(operator_id op, int64_t rows, int64_t cols) {
    if (op == LINEAR) return frozen_linear(PICK(1, 1, 2, 3, 5, 9, 20), rows, cols);
    if (op == MATMUL) return random_matmul(PICK(1, 1, 2, 3, 5, 9, 20), rows, cols);
    if (!is_flat(op)) return random_elementwise(op, rows, cols);
    int64_t n = cols > 80 ? 1 + cols % 80 : cols, m = between(1, 20);
    return random_flat(op, ceil_div(rows * cols, m * (n + 1) * 2), m, n);
}

call frozen_call(operator_id op, int64_t elements) {
    if (elements == 0) {
        int64_t length = PICK(0, 1, 6, 130);
        if (op == MATMUL && one_in(3)) return random_matmul(0, 3, length);
        if (op == LINEAR && one_in(3)) return frozen_linear(0, 3, length);
        return one_in(2) ? frozen_call_of(op, 0, length) : frozen_call_of(op, length, 0);
    }
    int64_t cols = one_in(2) ? between(1, 600) : PICK(1, 2, 32, 64, 128, 256, 384, 1024, 4096);
    if (cols > elements || one_in(10)) cols = between(elements / 2 + 1, elements);
    return frozen_call_of(op, between(elements / cols / 2 + 1, elements / cols + 1), cols);
}
