/* The elementwise operators.
 * Every f32 step has its own assignment, because some compilers keep expressions in double. */
#include <math.h>

#include "reference/reference.h"

/* The fuzzer also sets round_mode for operators that have none; those never write hif8. */
static rounding rounding_of(const call *c) {
    return c->round_mode == LQ_ROUND_HYBRID && c->t[Y].type == LQ_HIF8 ? HYBRID : NEAREST;
}

static void encode(const call *c, int64_t i, float value) {
    put_bits(&c->t[Y], i, code_of(c->t[Y].type, value, rounding_of(c), true));
}

static void encode_nan_as_zero(const call *c, int64_t i, float value) {
    encode(c, i, isnan(value) ? 0 : value);
}

/* The larger of amax and the magnitudes of x[first, end). NaN beats everything. */
static float widen_amax(float amax, const lq_tensor *x, int64_t first, int64_t end) {
    for (int64_t i = first; i < end; i++) {
        float magnitude = fabs(get(x, i));
        if (magnitude > amax || isnan(magnitude)) amax = magnitude;
    }
    return amax;
}

static void cast(const call *c) {
    const lq_tensor *x = &c->t[X], *y = &c->t[Y];
    rounding mode = rounding_of(c);
    if (mode == HYBRID && x->type == LQ_F16) mode = HYBRID_FROM_F16;
    if (mode == HYBRID && x->type == LQ_BF16) mode = HYBRID_FROM_BF16;
    for (int64_t i = 0, count = count_of(x); i < count; i++) {
        if (is_float(y->type))
            put(y, i, get(x, i));
        else
            put_bits(y, i, code_of(y->type, get(x, i), mode, c->saturate || !is_fp8(y->type)));
    }
}

/* ---- Blocks -------------------------------------------------------------------------------- */

/* Rows count through the whole batch. */
typedef struct block {
    int64_t first_row, end_row, first_col, end_col, scale_index;
} block;

static void for_each_block(const call *c, const lq_tensor *scale,
                           void (*visit)(const call *, block)) {
    const lq_tensor *x = &c->t[X];
    int64_t batch = x->rank == 3 ? x->shape[0] : 1, rows = x->shape[x->rank - 2], cols = cols_of(x);
    int64_t height = block_length(c->row_block, rows), width = block_length(c->col_block, cols);
    bool grouped = is_present(&c->t[GROUPS]);
    for (int64_t b = 0; b < batch; b++) {
        for (int64_t g = 0, row = 0; g < (grouped ? c->t[GROUPS].shape[0] : 1); g++) {
            int64_t end = grouped ? group_end(c, g, row) : rows;
            int64_t scale_row = b * scale->shape[x->rank - 2] + row / height + g;
            for (; row < end; scale_row++) {
                int64_t next_row = row + least(height, end - row);
                for (int64_t j = 0, col = 0; col < cols; j++) {
                    int64_t next_col = col + least(width, cols - col);
                    visit(c, (block){b * rows + row, b * rows + next_row, col, next_col,
                                     scale_row * cols_of(scale) + j});
                    col = next_col;
                }
                row = next_row;
            }
        }
    }
}

static float block_scale(const call *c, float amax) {
    lq_type type = c->t[Y].type;
    float largest = type == LQ_HIF8 && c->dst_type_max ? c->dst_type_max : largest_value(type);
    float s = amax / largest;
    if (s < c->scale_floor) s = c->scale_floor;
    if (c->min_scale > 0 && isfinite(s)) {
        float cap = 1 / c->min_scale;
        if (s > cap) s = cap;
    }
    if (c->pow2_scale && isfinite(s)) {
        float power = 0x1p-126f;
        while (power < s) power *= 2;
        s = power;
    }
    return s;
}

static void quantise_block(const call *c, block b) {
    const lq_tensor *x = &c->t[X];
    int64_t cols = cols_of(x);
    float amax = 0;
    for (int64_t row = b.first_row; row < b.end_row; row++)
        amax = widen_amax(amax, x, row * cols + b.first_col, row * cols + b.end_col);
    float s = block_scale(c, amax);
    put(&c->t[Y_SCALE], b.scale_index, s);
    for (int64_t row = b.first_row; row < b.end_row; row++)
        for (int64_t i = row * cols + b.first_col; i < row * cols + b.end_col; i++)
            encode_nan_as_zero(c, i, (float)get(x, i) / s);
}

static void decode_block(const call *c, block b) {
    int64_t cols = cols_of(&c->t[X]);
    float s = (float)get(&c->t[SCALE], b.scale_index) * c->tensor_scale;
    for (int64_t row = b.first_row; row < b.end_row; row++)
        for (int64_t i = row * cols + b.first_col; i < row * cols + b.end_col; i++)
            put(&c->t[Y], i, get(&c->t[X], i) * s); /* exact, and put rounds it to f32 first */
}

static void convert_weight(const call *c) {
    const lq_tensor *x = &c->t[X], *scale = argument(c, W_SCALE), *shift = argument(c, W_SHIFT);
    const lq_tensor *tensor_scale = argument(c, W_TENSOR_SCALE);
    const int64_t n = x->shape[x->rank - 2], k = cols_of(x);
    const int64_t height = block_length(c->row_block, n), width = block_length(c->col_block, k);
    for (int64_t i = 0, count = count_of(x); i < count; i++) {
        const int64_t row = i / k, scale_row = row / n * ceil_div(n, height) + row % n / height;
        const int64_t index = scale_row * ceil_div(k, width) + i % k / width;
        const float g = tensor_scale ? get(tensor_scale, row % cols_of(tensor_scale)) : 1;
        const float s = scale ? get(scale, index) : 1, offset = shift ? get(shift, index) : 0;
        float value = get(x, i);
        if (c->op == WEIGHT_DECODE) {
            value *= s;
            if (shift) value += offset;
            value *= g;
            put(&c->t[Y], i, value);
        } else {
            const float whole_offset = offset * g, whole_scale = s * g;
            if (shift) value -= whole_offset;
            encode_nan_as_zero(c, i, value / whole_scale);
        }
    }
}

static int mx_exponent(const call *c, float amax) {
    if (amax == 0) return -127;
    int e = ilogbf(amax) - ilogbf(largest_value(c->t[Y].type));
    if (c->dst_type_max) {
        e -= 3; /* too low, since dst_type_max is at most twice the largest value */
        while (amax > ldexp(c->dst_type_max, e)) e++;
    }
    return e < -127 ? -127 : (int)least(e, 127);
}

static void mx_quant(const call *c, const lq_tensor *x, int64_t cols, int64_t scales_per_row) {
    for (int64_t row = 0, count = count_of(x); row * cols < count; row++) {
        for (int64_t j = 0; j * 32 < cols; j++) {
            int64_t first = row * cols + j * 32, end = first + least(32, cols - j * 32);
            float amax = widen_amax(0, x, first, end);
            int e = isfinite(amax) ? mx_exponent(c, amax) : 128;
            put_bits(&c->t[Y_SCALE], row * scales_per_row + j, e + 127);
            float power = ldexpf(1, e);
            for (int64_t i = first; i < end; i++)
                encode(c, i, isfinite(amax) ? (float)get(x, i) / power : 0);
        }
    }
}

static float tensor_amax(const lq_tensor *x) { return widen_amax(0, x, 0, count_of(x)); }

static void nv_quant(const call *c) {
    const lq_tensor *x = &c->t[X], *scale = &c->t[Y_SCALE];
    float g = c->tensor_scale;
    if (g == 0) {
        g = tensor_amax(x) / 2688;
        if (g < 0x1p-117f) g = 0x1p-117f;
    }
    put(&c->t[Y_TENSOR_SCALE], 0, g);
    for (int64_t b = 0, blocks = count_of(scale); b < blocks; b++) {
        int64_t col = b % cols_of(scale) * 16, first = b / cols_of(scale) * cols_of(x) + col;
        int64_t end = first + least(16, cols_of(x) - col);
        float amax = widen_amax(0, x, first, end), sixth = amax / 6, wanted = sixth / g;
        put(scale, b, isfinite(amax) && isfinite(g) ? fmaxf(wanted, 0x1p-9f) : NAN);
        float divisor = (float)get(scale, b) * g;
        for (int64_t i = first; i < end; i++) encode_nan_as_zero(c, i, (float)get(x, i) / divisor);
    }
}

void finish_flat(const call *c, const lq_tensor *z) {
    const lq_tensor *y = &c->t[Y], *scale = &c->t[Y_SCALE];
    int64_t size = z->shape[1] * z->shape[2];
    if (c->op == FLAT_TRANSFORM) {
        for (int64_t i = 0, count = count_of(z); i < count; i++) put(y, i, get(z, i));
    } else if (y->type == LQ_E2M1) {
        memset(scale->data, 0, count_of(scale));
        mx_quant(c, z, size, 2 * scale->shape[1]);
    } else {
        float top = 7 / c->clip_ratio;
        for (int64_t k = 0; k < z->shape[0]; k++) {
            float s = widen_amax(0, z, k * size, (k + 1) * size) / top;
            put(scale, k, s);
            for (int64_t i = k * size; i < (k + 1) * size; i++)
                encode_nan_as_zero(c, i, (float)get(z, i) / s);
        }
    }
}

/* ---- Given scales -------------------------------------------------------------------------- */

static void grouped_quant_max(const call *c) {
    const lq_tensor *x = &c->t[X];
    int64_t slice = x->shape[0] ? count_of(x) / x->shape[0] : 0;
    for (int64_t g = 0, first = 0; g < c->t[GROUPS].shape[0]; g++) {
        int64_t end = (int64_t)get(&c->t[GROUPS], g) * slice;
        float s = get(&c->t[SCALE], g);
        put(&c->t[Y_SCALE], g, widen_amax(0, x, first, end));
        for (; first < end; first++) encode_nan_as_zero(c, first, (float)get(x, first) * s);
    }
}

/* Element i of x uses element i / run % count of a scale or an offset. */
typedef struct spread {
    int64_t run, count;
} spread;

static spread spread_over(const lq_tensor *x, const lq_tensor *parameter) {
    int64_t count = count_of(parameter);
    return (spread){cols_of(parameter) == cols_of(x) && count == cols_of(x) ? 1 : cols_of(x),
                    count};
}

static void quant_or_anti_quant(const call *c) {
    const lq_tensor *x = &c->t[X], *offset = &c->t[OFFSET];
    spread by = spread_over(x, &c->t[SCALE]);
    for (int64_t first = 0, count = count_of(x); first < count; first += by.run) {
        int64_t j = first / by.run % by.count;
        float s = get(&c->t[SCALE], j), shift = is_present(offset) ? get(offset, j) : 0;
        if (c->sqrt_mode) s = s * s;
        float reciprocal = 1 / s;
        for (int64_t i = first; i < first + by.run; i++) {
            float v = get(x, i);
            if (c->op == QUANT) {
                v = v * reciprocal;
                encode(c, i, is_present(offset) ? v - shift : v);
            } else {
                if (is_present(offset)) v = v + shift;
                put(&c->t[Y], i, v * s);
            }
        }
    }
}

/* ---- AMCT ---------------------------------------------------------------------------------- */

/* Rounds to the type that the call computes in. For one +, -, * or / of two f32 values, going
 * through f64 gives the same result as f32 arithmetic. */
static double step(const call *c, double v) { return c->t[Y].type == LQ_F64 ? v : (float)v; }

static double clamp(double v, double low, double high) {
    if (v < low) return low;
    return v > high ? high : v;
}

static double amct_quant(const call *c, double x) {
    double limit = 1 << ((c->simulated_type == LQ_INT4 ? 4 : c->quant_bits) - 1);
    double level = step(c, round(step(c, x * c->scale)) + c->offset);
    return clamp(level, -limit, limit - 1) - c->offset;
}

static double amct_dequant(const call *c, double x, int64_t i) {
    const lq_tensor *shape = &c->t[X];
    for (int axis = 2; c->data_format == LQ_NCHW && axis < shape->rank; axis++)
        i /= shape->shape[axis];
    uint64_t word = get_bits(&c->t[SCALE], i % c->t[SCALE].shape[0]);
    double power = 1 << (word >> 32 & 0xFF);
    double area = step(c, (double)c->ksize[0] * (double)c->ksize[1]);
    double t = step(c, x * area);
    if (power > 1) t = clamp(floor(step(c, t / power)), -32768, 32767);
    return step(c, step(c, t * f32_from_bits(word)) * power) / area;
}

static void amct(const call *c) {
    const lq_tensor *x = &c->t[X];
    spread by = c->op == AMCT_WEIGHT_QUANT ? spread_over(x, &c->t[OFFSET]) : (spread){1, 1};
    for (int64_t i = 0, count = count_of(x); i < count; i++) {
        double v = get(x, i);
        switch (c->op) {
        case AMCT_QUANT: v = amct_quant(c, v); break;
        case AMCT_WEIGHT_QUANT: v -= get(&c->t[OFFSET], i / by.run % by.count); break;
        case AMCT_ANTI_QUANT: v *= c->scale; break;
        default: v = amct_dequant(c, v, i);
        }
        put(&c->t[Y], i, v);
    }
}

void compute_reference(const call *c) {
    switch (c->op) {
    case CAST: cast(c); break;
    case BLOCK_QUANT:
        set_all(&c->t[Y_SCALE], 1);
        for_each_block(c, &c->t[Y_SCALE], quantise_block);
        break;
    case BLOCK_DEQUANT: for_each_block(c, &c->t[SCALE], decode_block); break;
    case MX_QUANT: mx_quant(c, &c->t[X], cols_of(&c->t[X]), cols_of(&c->t[Y_SCALE])); break;
    case NV_QUANT: nv_quant(c); break;
    case WEIGHT_DECODE:
    case WEIGHT_ENCODE: convert_weight(c); break;
    case FEEDBACK_QUANT: feed_errors_back(c, true); break;
    case AMAX: put(&c->t[Y], 0, tensor_amax(&c->t[X])); break;
    case GROUPED_QUANT_MAX: grouped_quant_max(c); break;
    case ANTI_QUANT:
    case QUANT: quant_or_anti_quant(c); break;
    case FLAT_QUANT:
    case FLAT_TRANSFORM: {
        lq_tensor z = fused_transform(c);
        finish_flat(c, &z);
        break;
    }
    default: amct(c);
    }
}
