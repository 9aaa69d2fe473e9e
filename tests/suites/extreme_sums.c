/* Sums of matmul and linear that the error bound says too little about: very long ones, where it
 * would hide a dropped element, and those at the top of f32's range. */
#include "support/suite.h"

typedef struct operands {
    operator_id op;
    lq_type x_type, w_type;
    int64_t m, k;
} operands;

/* Zeros, in blocks of any width that the operator takes. */
static call new_product(operands o, int64_t n) {
    call c = new_call(o.op);
    c.col_block = o.op == MATMUL && one_in(6) ? PICK(6, 40, 1000) : PICK(0, 16, 32, 128, 96, 4096);
    c.row_block = PICK(1, 1, 128);
    c.a_col_block = PICK(0, 32, 32, 128);
    c.t[X] = TENSOR(o.x_type, o.m, o.k);
    c.t[W] = TENSOR(o.w_type, n, o.k);
    if (!is_float(o.x_type)) c.t[SCALE] = new_row_scale(&c.t[X], c.a_col_block, LQ_F32);
    const lq_type scale_type = PICK(LQ_F32, LQ_BF16, LQ_E8M0);
    if (!is_float(o.w_type))
        c.t[W_SCALE] = new_block_scale(&c.t[W], NULL, c.row_block, c.col_block, scale_type);
    add_outputs(&c, LQ_F32);
    return c;
}

/* Visits each type of weights, with float and with quantised activations. */
static void for_each_pairing(operator_id op, void (*visit)(operands)) {
    FOR_EACH (lq_type, w_type, QUANTISED, LQ_BF16, LQ_F16)
        FOR_EACH (lq_type, x_type, LQ_F32, LQ_BF16, LQ_INT8, LQ_INT4, LQ_E2M1, LQ_E5M2)
            if (op == MATMUL ? !is_float(w_type) : x_type != LQ_E5M2)
                visit((operands){.op = op, .x_type = x_type, .w_type = w_type});
}

/* ---- Long sums ----------------------------------------------------------------------------- */

static void fill_with_small_integers(const lq_tensor *t, int largest) {
    if (!is_present(t)) return;
    uint32_t codes[3];
    for (int i = 0; i < largest; i++) {
        put(t, 0, i + 1);
        codes[i] = get_bits(t, 0);
    }
    for (int64_t i = 0, count = count_of(t); i < count; i++) put_bits(t, i, codes[below(largest)]);
}

/* Every term is a positive integer and the sum is under 2^24, so it is exact in any order. */
static call exact_product(operands o) {
    call c = new_product(o, PICK(1, 2, 3));
    if (o.op == LINEAR && is_integer(o.w_type) && one_in(3))
        c.t[W_SHIFT] = tensor_like(&c.t[W_SCALE], LQ_F32);
    FOR_EACH (slot, s, X, W) fill_with_small_integers(&c.t[s], 3);
    FOR_EACH (slot, s, SCALE, W_SCALE, W_SHIFT) fill_with_small_integers(&c.t[s], 2);
    /* A block whose amax is 127 is its own int8 codes. */
    if (multiplies_integers(&c) && is_float(o.x_type))
        for (int64_t row = 0; row < o.m; row++)
            for (int64_t col = 0; col < o.k; col += block_length(c.a_col_block, o.k))
                put(&c.t[X], row * o.k + col, 127);
    return c;
}

static void check_exact(operands o) {
    const call c = exact_product(o);
    put_exact_sums(&c);
    check_outputs(&c, &c, (conditions){.host = {SHUFFLED, 2, USUAL_MODE}});
    free_scratch();
}

/* Drivers cut K into chunks, to fit a cache or to keep an integer sum from overflowing. Whatever
 * their length, these sums cross some boundaries and end just before, at or after one. */
static void check_long_sums(operands o) {
    for (int bits = 6; bits <= by_effort(13, 17, 17); bits++) {
        /* Below full effort, some lengths get a try only now and then. */
        const int64_t light_tries = one_in(3), normal_tries = bits < 14 ? 2 : one_in(4);
        for (int64_t i = by_effort(light_tries, normal_tries, 12); i > 0; i--) {
            o.m = bits < 14 ? PICK(1, 1, 2, 4, 7, 18, 40) : PICK(1, 1, 3, 18);
            o.k = (bits < 17 ? PICK(2, 3) : 2) << (bits - 1);
            o.k += PICK(-2, 0, 2, 32, 34);
            check_exact(o);
        }
    }
}

static void matmul_long_sums_are_exact(void) { for_each_pairing(MATMUL, check_long_sums); }
static void linear_long_sums_are_exact(void) { for_each_pairing(LINEAR, check_long_sums); }

/* `precise` rounds x in its own way, so these sums aren't exact. But each has one term that is far
 * larger than that rounding, and the rows move it along K. */
static void precise_sums_miss_no_block(void) {
    FOR_EACH (lq_type, w_type, LQ_INT4, LQ_INT8, LQ_E2M1)
        FOR_EACH (int64_t, m, 1, 4, 40) {
            const int64_t k = by_effort(2, 8, 32) * 1024 + 34;
            call c = new_product((operands){LINEAR, LQ_F32, w_type, m, k}, 2);
            c.precise = true;
            FOR_EACH (slot, s, W, W_SCALE) fill_with_small_integers(&c.t[s], 2);
            c.a_col_block = 32;
            for (int64_t i = 0; i < m; i++) put(&c.t[X], i * k + k - 1 - i * (k / m), 1);
            check_threaded(c);
        }
}

/* ---- The top of the range ------------------------------------------------------------------ */

/* Makes every element about 2^exponent. The codes are the format's largest or its least, and the
 * scale makes up the difference. False if a scale can't. */
static bool fill_near(const lq_tensor *t, const lq_tensor *scale, int exponent) {
    if (!is_present(scale)) {
        set_all(t, ldexp(1.5, exponent));
        return isnormal(get(t, 0));
    }
    const float code = one_in(2) ? largest_value(t->type) : value_of(t->type, 1);
    const int scale_exponent = exponent - ilogbf(code);
    set_all(t, code);
    set_all(scale, ldexp(1, scale_exponent));
    return scale_exponent >= -126 && scale_exponent <= 127;
}

/* The result is just under f32's largest value. Sums of unscaled codes can be far over it, and so
 * can products of scales, or a sum that has had only one of its scales. */
static void check_finite_results(operands o) {
    for (int64_t wanted = by_effort(3, 12, 200), tries = 20 * wanted; wanted && tries; tries--) {
        o.m = PICK(1, 1, 2, 4, 18, 64);
        o.k = PICK(32, 128, 160, 1024);
        call c = new_product(o, PICK(1, 5, 17));
        c.precise = o.op == LINEAR && one_in(4);
        int w_exponent = 124 - ilogb((double)o.k) - (int)PICK(0, 0, 4, 20);
        const int x_exponent = (int)PICK(126, 120, 110, 60, 10, 0, -8);
        w_exponent -= x_exponent;
        if (o.op == LINEAR && one_in(3)) {
            const int exponent = (int)PICK(-40, -12, 12);
            c.t[W_TENSOR_SCALE] = filled(TENSOR(LQ_F32, 1), ldexp(1, exponent));
            if (w_exponent > 126) continue;
            w_exponent -= exponent;
        }
        if (w_exponent > 126 || !fill_near(&c.t[X], &c.t[SCALE], x_exponent) ||
            !fill_near(&c.t[W], &c.t[W_SCALE], w_exponent))
            continue;
        check_threaded(c);
        wanted--;
    }
}

static void matmul_stays_finite(void) { for_each_pairing(MATMUL, check_finite_results); }
static void linear_stays_finite(void) { for_each_pairing(LINEAR, check_finite_results); }

SUITE(TEST(matmul_long_sums_are_exact), TEST(linear_long_sums_are_exact),
      TEST(precise_sums_miss_no_block), TEST(matmul_stays_finite), TEST(linear_stays_finite))
