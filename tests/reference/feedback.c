/* lq_feedback_quant, a row and a column at a time. */
#include <math.h>

#include "reference/gguf.h"
#include "reference/reference.h"

typedef struct scale {
    float step, minimum;
    float stored, stored_minimum;
} scale;

typedef struct row_sweep {
    const call *c;
    bool fused;
    int64_t row, width;
    float *errors; /* by place in the order */
} row_sweep;

static float multiply_add(const row_sweep *s, float a, float b, float c) {
    return s->fused ? fused_multiply_add(a, b, c) : a * b + c;
}

static float rounded_to(lq_type type, float value) {
    return type == LQ_F32 ? value : value_of(type, code_of(type, value, NEAREST, true));
}

static float inverse(float value) { return fabsf(value) > 0x1p-127f ? 1 / value : 0; }
static float whole(float value, float least, float most) {
    return rintf(fminf(fmaxf(value, least), most)) + 0;
}

static int64_t column_at(const row_sweep *s, int64_t place) {
    return argument(s->c, CELLS) ? (int64_t)get(&s->c->t[CELLS], place) : place;
}

static float x_at(const row_sweep *s, int64_t col) {
    return (float)get(&s->c->t[X], s->row * cols_of(&s->c->t[X]) + col);
}

static float factor_at(const row_sweep *s, int64_t j, int64_t k) {
    return (float)get(&s->c->t[P1], j * cols_of(&s->c->t[X]) + k);
}

/* Q4_K's d, or its dmin, for the 256 columns around `col`. */
static float q4_k_factor(const row_sweep *s, int64_t col, bool is_minimum) {
    float largest = 0;
    for (int64_t first = col / 256 * 256; first < col / 256 * 256 + 256; first += 32) {
        float least = 0, most = 0;
        for (int i = 0; i < 32; i++) {
            least = fminf(least, x_at(s, first + i));
            most = fmaxf(most, x_at(s, first + i));
        }
        if (fabsf(is_minimum ? least : (most - least) / 15) > largest)
            largest = fabsf(is_minimum ? least : (most - least) / 15);
    }
    return rounded_to(LQ_F16, largest * 1.03f / 63);
}

static float q6_k_factor(const row_sweep *s, int64_t col) {
    float largest = 0;
    for (int i = 0; i < 256; i++) largest = fmaxf(largest, fabsf(x_at(s, col / 256 * 256 + i)));
    return rounded_to(LQ_F16, largest / 31 * 1.03f / 127);
}

/* Returns how many there are. */
static int list_candidates(const row_sweep *s, int64_t col, float least, float most, scale *list) {
    static const float quotients[] = {-8,    -6.8f, -7.1f,  -7.4f,  -7.7f, -8.3f, -8.6f, -8.9f,
                                      -9.2f, -9.5f, -9.85f, -10.2f, 6.6f,  7,     7.4f,  7.8f};
    static const float inwards[] = {0.02f, -0.5f, -0.24f, 0.28f, 0.54f, 0.8f};
    const lq_tensor *t = s->c->t;
    const float extreme = most > -least ? most : least, amax = fabsf(extreme);
    int count = 0;
    if (t[Y].type == LQ_Q4_K) {
        const float d = q4_k_factor(s, col, false), dmin = q4_k_factor(s, col, true),
                    step = (most - least) / 15;
        for (; count < 36; count++) {
            const float low = least + step * inwards[count / 6],
                        high = most - step * inwards[count % 6];
            const float m = whole(-low * inverse(dmin), 0, 63);
            const float sub_scale = whole((high + dmin * m) / 15 * inverse(d), 0, 63);
            list[count] = (scale){d * sub_scale, dmin * m, sub_scale, m};
        }
    } else if (t[Y].type == LQ_Q6_K) {
        const float d = q6_k_factor(s, col);
        for (; count < COUNT(quotients); count++) {
            const float quotient = quotients[count] + copysignf(24, quotients[count]);
            const float sub_scale = whole(extreme / quotient * inverse(d), -128, 127);
            list[count] = (scale){d * sub_scale, d * sub_scale * 32, sub_scale, 0};
        }
    } else if (!s->c->col_block) {
        const float step = (float)get(&t[Y_SCALE], s->row);
        list[count++] = (scale){.step = step, .stored = step};
    } else if (t[Y].type == LQ_INT4) {
        for (; count < COUNT(quotients); count++) {
            const float step = rounded_to(t[Y_SCALE].type, extreme / quotients[count]);
            list[count] = (scale){.step = step, .stored = step};
        }
    } else if (t[Y_SCALE].type == LQ_E4M3) {
        const float g = argument(s->c, W_TENSOR_SCALE) ? (float)get(&t[W_TENSOR_SCALE], 0) : 1;
        const int plain = (int)code_of(LQ_E4M3, fmaxf(amax / 6 / g, 0x1p-9f), NEAREST, true);
        FOR_EACH (int, steps, 0, 1, 2, 3, 4, 5, 6, 7, -4, -3, -2, -1) {
            const float stored =
                value_of(LQ_E4M3, (uint32_t)whole((float)(plain + steps), 1, 0x7E));
            list[count++] = (scale){.step = stored * g, .stored = stored};
        }
    } else {
        FOR_EACH (int, steps, 0, 1, -2, -1) {
            const int exponent = amax < 0x1p-126f ? -127 : ilogbf(amax);
            const float step = ldexpf(1, (int)whole((float)(exponent - 2 + steps), -126, 125));
            list[count++] = (scale){.step = step, .stored = step};
        }
    }
    return count;
}

/* Fills the block's errors and codes, and returns its loss. */
static float sweep_block(const row_sweep *s, int64_t first, const float *targets, scale g,
                         float *codes) {
    const lq_type type = s->c->t[Y].type;
    float loss = 0;
    for (int64_t j = 0; j < s->width; j++) {
        float target = targets[j];
        for (int64_t k = first; k < first + j; k++)
            target = multiply_add(s, s->errors[k], factor_at(s, first + j, k), target);
        codes[j] = type == LQ_Q4_K   ? whole((target + g.minimum) * inverse(g.step), 0, 15)
                   : type == LQ_Q6_K ? whole((target + g.minimum) * inverse(g.step), 0, 63)
                   : type == LQ_INT4 ? whole(target * inverse(g.step), -8, 7)
                                     : rounded_to(LQ_E2M1, target * inverse(g.step));
        const float decoded = codes[j] * g.step - g.minimum, miss = target - decoded;
        loss = multiply_add(s, factor_at(s, first + j, first + j) * miss, miss, loss);
        s->errors[first + j] = x_at(s, column_at(s, first + j)) - decoded;
    }
    return loss;
}

/* `bits` bits of `value`, at bit `at` of a byte. */
static void set_field(uint8_t *byte, int at, int bits, int value) {
    const int mask = ((1 << bits) - 1) << at;
    *byte = (uint8_t)((*byte & ~mask) | (value << at & mask));
}

static void put_q4_k(const row_sweep *s, int64_t first, scale g, const float *codes) {
    const int64_t col = column_at(s, first);
    const int sub_block = (int)(col % 256 / 32);
    uint8_t *block = (uint8_t *)slice(&s->c->t[Y], s->row, 1).data + col / 256 * 144;
    for (int is_minimum = 0; is_minimum < 2; is_minimum++) {
        const int value = (int)(is_minimum ? g.stored_minimum : g.stored);
        uint8_t *own = block + 4 + 4L * is_minimum + sub_block % 4;
        put(&(lq_tensor){.data = block, .type = LQ_F16}, is_minimum,
            q4_k_factor(s, col, is_minimum));
        set_field(own, sub_block < 4 ? 0 : 6, sub_block < 4 ? 6 : 2,
                  sub_block < 4 ? value : value >> 4);
        if (sub_block >= 4) set_field(block + 8 + sub_block, 4 * is_minimum, 4, value);
    }
    for (int j = 0; j < 32; j++)
        set_field(block + 16 + sub_block / 2 * 32L + column_at(s, first + j) % 32,
                  sub_block % 2 * 4, 4, (int)codes[j]);
}

static void put_q6_k(const row_sweep *s, int64_t first, scale g, const float *codes) {
    const int64_t col = column_at(s, first);
    uint8_t *block = (uint8_t *)slice(&s->c->t[Y], s->row, 1).data + col / 256 * 210;
    put(&(lq_tensor){.data = block + 208, .type = LQ_F16}, 0, q6_k_factor(s, col));
    block[192 + col % 256 / 16] = (uint8_t)(int)g.stored;
    for (int j = 0; j < 16; j++) {
        const int64_t half = col % 256 / 128;
        const int i = (int)(column_at(s, first + j) % 128), code = (int)codes[j];
        set_field(block + half * 64 + i % 64, i / 64 * 4, 4, code);
        set_field(block + 128 + half * 32 + i % 32, i / 32 * 2, 2, code >> 4);
    }
}

static void quantise_block(const row_sweep *s, int64_t first) {
    const lq_tensor *t = s->c->t;
    float targets[256], codes[256], least = 0, most = 0, least_loss = INFINITY;
    for (int64_t j = 0; j < s->width; j++) {
        targets[j] = x_at(s, column_at(s, first + j));
        for (int64_t k = 0; k < first; k++)
            targets[j] = multiply_add(s, s->errors[k], factor_at(s, first + j, k), targets[j]);
        least = targets[j] < least ? targets[j] : least;
        most = targets[j] > most ? targets[j] : most;
    }
    scale list[36];
    const int count = list_candidates(s, column_at(s, first), least, most, list);
    scale best = list[0];
    for (int i = 0; i < count; i++) {
        const float loss = sweep_block(s, first, targets, list[i], codes);
        if (loss < least_loss) least_loss = loss, best = list[i];
    }
    sweep_block(s, first, targets, best, codes);
    if (is_gguf(t[Y].type)) {
        (t[Y].type == LQ_Q4_K ? put_q4_k : put_q6_k)(s, first, best, codes);
        return;
    }
    const int64_t start = s->row * cols_of(&t[X]);
    if (s->c->col_block) put(&t[Y_SCALE], (start + column_at(s, first)) / s->width, best.stored);
    for (int64_t j = 0; j < s->width; j++) put(&t[Y], start + column_at(s, first + j), codes[j]);
}

void feed_errors_back(const call *c, bool fused) {
    const int64_t cols = cols_of(&c->t[X]);
    const lq_type type = c->t[Y].type;
    row_sweep s = {c, fused,
                   .width = type == LQ_Q4_K   ? 32
                            : type == LQ_Q6_K ? 16
                                              : c->col_block,
                   .errors = scratch(cols * (int64_t)sizeof(float))};
    if (!s.width) s.width = 1; /* With a row's own scale, a column is as good as a block. */
    for (; cols && s.row < rows_of(&c->t[X]); s.row++)
        for (int64_t first = 0; first < cols; first += s.width) quantise_block(&s, first);
}
