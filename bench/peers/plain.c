/* The elementwise operators as a careful programmer would write them without intrinsics, for the
 * compiler to vectorise. Compiled once per instruction set. */
#include "plain_loops.h"

/* Each operator has a function plain_OPERATOR, which COMBINATIONS instantiates at the end. These two
 * macros use its `from` and `to`. */
#define X_AT(job, row, col) \
    ((const char *)(job)->x.data + bytes_of(from, (row) * (job)->cols + (col)))
#define Y_AT(job, row, col) ((char *)(job)->y.data + bytes_of(to, (row) * (job)->cols + (col)))

/* Per-column operands are prepared for this many columns at a time. */
enum { COLUMN_RUN = 4096 };
/* nv_quant takes this many elements at a time. */
enum { NV_RUN = 512 };

SPECIALISED void plain_CAST(const bench_job *job, lq_type from, lq_type to) {
    convert(from, to, COPY, (plain_operands){0}, job->x.data, job->y.data, job->rows * job->cols);
}

static float power_of_two_above(float scale) {
    int32_t bits = greatest(bits_of(scale), 1 << 23);
    return bits < F32_INFINITY ? float_of((bits + 0x7FFFFF) & F32_INFINITY) : scale;
}

SPECIALISED void plain_BLOCK_QUANT(const bench_job *job, lq_type from, lq_type to) {
    int64_t width = job->block_cols, blocks = job->scale.shape[1];
    float *scales = job->scale.data;
    for (int64_t top = 0; top < job->rows; top += job->block_rows, scales += blocks) {
        int64_t bottom = up_to(top + job->block_rows, job->rows);
        for (int64_t b = 0; b < blocks; b++) {
            int64_t count = up_to(job->cols - b * width, width);
            int32_t amax = 0;
            for (int64_t row = top; row < bottom; row++)
                amax = greatest(amax, amax_block(from, X_AT(job, row, b * width), count));
            scales[b] = decode(from, amax) / format_of(to).largest;
            if (job->what.variant == POW2) scales[b] = power_of_two_above(scales[b]);
        }
        for (int64_t row = top; row < bottom; row++) {
            const char *x = X_AT(job, row, 0);
            char *y = Y_AT(job, row, 0);
            if (to == LQ_HIF8 && job->what.variant == HYBRID)
                convert_blocks(from, to, DIVIDE_HYBRID, F32_SCALES, scales, width, x, y, job->cols);
            else
                convert_blocks(from, to, DIVIDE, F32_SCALES, scales, width, x, y, job->cols);
        }
    }
}

SPECIALISED void plain_BLOCK_DEQUANT(const bench_job *job, lq_type from, lq_type to) {
    for (int64_t row = 0; row < job->rows; row++)
        decode_row(from, to, &job->x, &job->scale, row, row / job->block_rows, job->block_cols,
                   Y_AT(job, row, 0));
}

/* The second method of block_dequant and anti_quant, for large blocks. anti_quant has one block, which
 * is the whole tensor. */
SPECIALISED void plain_by_results(const bench_job *job, lq_type from, lq_type to) {
    const float *scale = job->scale.data;
    for (int64_t top = 0; top < job->rows; top += job->block_rows)
        for (int64_t col = 0; col < job->cols; col += job->block_cols)
            decode_by_results(from, to, *scale++, (const uint8_t *)X_AT(job, top, col),
                              Y_AT(job, top, col), up_to(job->rows - top, job->block_rows),
                              up_to(job->cols - col, job->block_cols), job->cols);
}

SPECIALISED void plain_MX_QUANT(const bench_job *job, lq_type from, lq_type to) {
    for (int64_t row = 0; row < job->rows; row++)
        mx_quantise_row(from, to, X_AT(job, row, 0), Y_AT(job, row, 0),
                        (uint8_t *)job->scale.data + row * job->scale.shape[1], job->cols);
}

/* Finite bf16 only. Blocks are too short for a loop each, so every step takes a run of them. */
SPECIALISED void plain_NV_QUANT(const bench_job *job, lq_type from, lq_type to) {
    float g = NV_TENSOR_SCALE;
    if (job->what.variant == OWN_SCALE)
        g = fmaxf(decode(from, amax_run(from, job->x.data, job->rows * job->cols)) / 2688,
                  0x1p-117f);
    *(float *)job->tensor_scale.data = g;
    enum { BLOCKS_A_RUN = NV_RUN / 16 };
    for (int64_t at = 0; at < job->rows * job->cols; at += NV_RUN) {
        uint8_t *restrict codes = (uint8_t *)job->scale.data + at / 16;
        float amax[BLOCKS_A_RUN], scales[BLOCKS_A_RUN], divisors[NV_RUN];
        for (int b = 0; b < BLOCKS_A_RUN; b++)
            amax[b] = amax_of_16((const uint16_t *)job->x.data + at + 16 * b);
        for (int b = 0; b < BLOCKS_A_RUN; b++) {
            uint32_t code = nv_scale_code(amax[b], g);
            codes[b] = code;
            scales[b] = decode_minifloat(LQ_E4M3, code) * g;
        }
        for (int b = 0; b < BLOCKS_A_RUN; b++) {
#pragma GCC unroll 1
            for (int i = 0; i < 16; i++) divisors[16 * b + i] = scales[b];
        }
        convert(from, to, DIVIDE, (plain_operands){divisors, NULL, 1}, X_AT(job, 0, at),
                Y_AT(job, 0, at), NV_RUN);
    }
}

SPECIALISED void plain_GROUPED_QUANT_MAX(const bench_job *job, lq_type from, lq_type to) {
    int64_t row = 0;
    for (int64_t g = 0; g < job->groups.shape[0]; g++) {
        float scale = ((const float *)job->scale.data)[g];
        int32_t amax = 0;
        for (; row < ((const int64_t *)job->groups.data)[g]; row++) {
            amax = greatest(amax, amax_run(from, X_AT(job, row, 0), job->cols));
            convert_run(from, to, MULTIPLY, scale, X_AT(job, row, 0), Y_AT(job, row, 0), job->cols);
        }
        store(from, job->amax.data, g, decode(from, amax));
    }
}

/* quant and anti_quant. The cases have offsets wherever they have more than one scale. */
SPECIALISED void with_given_scales(const bench_job *job, lq_type from, lq_type to,
                                   plain_step step) {
    const float *scales = job->scale.data, *offsets = job->offset.data;
    if (job->what.variant == PER_COLUMN) {
        for (int64_t col = 0; col < job->cols; col += COLUMN_RUN) {
            float factors[COLUMN_RUN];
            int64_t count = up_to(job->cols - col, COLUMN_RUN);
            for (int64_t i = 0; i < count; i++)
                factors[i] = step == ADD_MULTIPLY ? scales[col + i] : 1 / scales[col + i];
            for (int64_t row = 0; row < job->rows; row++)
                convert(from, to, step, (plain_operands){factors, offsets + col, 1},
                        X_AT(job, row, col), Y_AT(job, row, col), count);
        }
        return;
    }
    for (int64_t row = 0; row < job->rows; row++) {
        float scale = scales[offsets ? row : 0], offset = offsets ? offsets[row] : 0;
        float factor = step == ADD_MULTIPLY ? scale : 1 / scale;
        plain_operands with = {&factor, &offset, 0};
        if (offsets)
            convert(from, to, step, with, X_AT(job, row, 0), Y_AT(job, row, 0), job->cols);
        else
            convert(from, to, MULTIPLY, with, X_AT(job, row, 0), Y_AT(job, row, 0), job->cols);
    }
}

SPECIALISED void plain_QUANT(const bench_job *job, lq_type from, lq_type to) {
    with_given_scales(job, from, to, MULTIPLY_SUBTRACT);
}

SPECIALISED void plain_ANTI_QUANT(const bench_job *job, lq_type from, lq_type to) {
    with_given_scales(job, from, to, ADD_MULTIPLY);
}

/* The largest number under a half, added with the value's sign, makes truncation round ties away
 * from zero. The bounds are variables because gcc branches around constant ones. */
#define AMCT_QUANTISE(T, value, nearly_half, copy_sign)                                            \
    do {                                                                                           \
        T scaled = (value) * AMCT_SCALE;                                                           \
        T bounded = scaled < high ? scaled : high;                                                 \
        bounded = bounded > low ? bounded : low;                                                   \
        int32_t shifted = (int32_t)(bounded + copy_sign(nearly_half, bounded)) + (int)AMCT_OFFSET; \
        (value) = scaled == scaled ? (T)shifted - AMCT_OFFSET : scaled;                            \
    } while (0)

/* The offset is a whole number, so it only moves the bounds. */
SPECIALISED void plain_AMCT_QUANT(const bench_job *job, lq_type from, lq_type to) {
    static const volatile float bounds[] = {-128 - AMCT_OFFSET, 127 - AMCT_OFFSET};
    float low = bounds[0], high = bounds[1];
    const void *restrict x = job->x.data;
    void *restrict y = job->y.data;
    for (int64_t i = 0, count = job->rows * job->cols; i < count; i++) {
        if (from == LQ_F64) {
            double value = ((const double *)x)[i];
            AMCT_QUANTISE(double, value, 0x1.fffffffffffffp-2, copysign);
            ((double *)y)[i] = value;
        } else {
            float value = load(from, x, i);
            AMCT_QUANTISE(float, value, 0x1.fffffep-2f, copysignf);
            store(to, y, i, value);
        }
    }
}

SPECIALISED void plain_AMCT_WEIGHT_QUANT(const bench_job *job, lq_type from, lq_type to) {
    const int8_t *restrict x = job->x.data, offset = *(const int8_t *)job->offset.data;
    void *restrict y = job->y.data;
    for (int64_t i = 0, count = job->rows * job->cols; i < count; i++)
        store(to, y, i, (float)(x[i] - offset));
    (void)from;
}

SPECIALISED void plain_AMCT_ANTI_QUANT(const bench_job *job, lq_type from, lq_type to) {
    convert_run(from, to, MULTIPLY, AMCT_SCALE, job->x.data, job->y.data, job->rows * job->cols);
}

/* floor(t / 2^n), clamped to int16, times s and 2^n. SSE2 has no floor, but it can truncate. */
SPECIALISED float shift_and_scale(float t, float scale, float power, float inverse, float high) {
    float bounded = t * inverse;
    bounded = bounded > high ? high : bounded;
    bounded = bounded < -high - 1 ? -high - 1 : bounded;
#if defined(__x86_64__) && !defined(__SSE4_1__)
    float truncated = (float)(int32_t)bounded;
    float floored = copysignf(truncated - (truncated > bounded ? 1.0f : 0.0f), bounded);
#else
    float floored = floorf(bounded);
#endif
    return (power > 1 ? floored : t) * scale * power;
}

SPECIALISED void plain_AMCT_DEQUANT(const bench_job *job, lq_type from, lq_type to) {
    static const volatile float int16_max = 32767;
    const float high = int16_max;
    const uint64_t *words = job->scale.data;
    bool per_column = job->what.variant == PER_COLUMN;
    int64_t run = per_column ? COLUMN_RUN : job->cols;
    for (int64_t col = 0; col < job->cols; col += run) {
        float scales[COLUMN_RUN], powers[COLUMN_RUN], inverses[COLUMN_RUN];
        int64_t count = up_to(job->cols - col, run);
        scales[0] = powers[0] = inverses[0] = 1;
        for (int64_t i = 0; i < (per_column ? count : 1); i++) {
            uint32_t shift = words[col + i] >> 32 & 0xFF;
            scales[i] = float_of((uint32_t)words[col + i]);
            powers[i] = float_of((127 + shift) << 23);
            inverses[i] = float_of((127 - shift) << 23);
        }
        for (int64_t row = 0; row < job->rows; row++) {
            const void *restrict x = X_AT(job, row, col);
            void *restrict y = Y_AT(job, row, col);
            for (int64_t i = 0; per_column && i < count; i++)
                store(to, y, i,
                      shift_and_scale(load(from, x, i), scales[i], powers[i], inverses[i], high));
            for (int64_t i = 0; !per_column && i < count; i++)
                store(to, y, i,
                      shift_and_scale(load(from, x, i), scales[0], powers[0], inverses[0], high));
        }
    }
}

/* Loops are fast only with constant types, so each listed combination gets its own function. */
#define COMBINATIONS(F)              \
    F(CAST, BF16, E4M3)              \
    F(CAST, F32, E4M3)               \
    F(CAST, F32, HIF8)               \
    F(CAST, F32, BF16)               \
    F(CAST, E4M3, F32)               \
    F(BLOCK_QUANT, BF16, E4M3)       \
    F(BLOCK_QUANT, BF16, E5M2)       \
    F(BLOCK_QUANT, BF16, HIF8)       \
    F(BLOCK_QUANT, BF16, INT4)       \
    F(BLOCK_QUANT, F16, E4M3)        \
    F(BLOCK_QUANT, F16, HIF8)        \
    F(BLOCK_QUANT, F32, E4M3)        \
    F(BLOCK_DEQUANT, E4M3, BF16)     \
    F(BLOCK_DEQUANT, E4M3, F32)      \
    F(BLOCK_DEQUANT, HIF8, BF16)     \
    F(BLOCK_DEQUANT, E2M1, BF16)     \
    F(MX_QUANT, BF16, E2M1)          \
    F(MX_QUANT, BF16, E4M3)          \
    F(NV_QUANT, BF16, E2M1)          \
    F(GROUPED_QUANT_MAX, BF16, E4M3) \
    F(GROUPED_QUANT_MAX, F32, E5M2)  \
    F(QUANT, BF16, INT8)             \
    F(QUANT, BF16, INT4)             \
    F(ANTI_QUANT, INT8, F16)         \
    F(ANTI_QUANT, INT4, BF16)        \
    F(AMCT_QUANT, F16, F16)          \
    F(AMCT_QUANT, F32, F32)          \
    F(AMCT_QUANT, F64, F64)          \
    F(AMCT_WEIGHT_QUANT, INT8, F32)  \
    F(AMCT_DEQUANT, F32, F32)        \
    F(AMCT_ANTI_QUANT, F32, F32)

/* The job is copied so that stores can't alias its fields. */
#define DEFINE_RUN(op, from, to)                                             \
    static void run_##op##_##from##_##to(const bench_job *job, int method) { \
        bench_job copy = *job;                                               \
        if (((op) == BLOCK_DEQUANT || (op) == ANTI_QUANT) && method == 1)    \
            plain_by_results(&copy, LQ_##from, LQ_##to);                     \
        else                                                                 \
            plain_##op(&copy, LQ_##from, LQ_##to);                           \
    }
COMBINATIONS(DEFINE_RUN)

void PER_ISA(enter_plain_c)(bench_race *race, const bench_job *job) {
#define ROW(op, from, to) {op, LQ_##from, LQ_##to, run_##op##_##from##_##to},
    static const struct {
        case_operator op;
        lq_type from, to;
        race_run *run;
    } runs[] = {COMBINATIONS(ROW)};
    const bench_case *what = &job->what;
    if (what->variant == HYBRID && what->op != BLOCK_QUANT) return;
    if (what->op == AMCT_WEIGHT_QUANT && job->offset.shape[0] * job->offset.shape[1] > 1) return;
    if (what->op == NV_QUANT && (job->cols % 16 || job->rows * job->cols % NV_RUN)) return;
    if (what->variant == SEARCH) {
        PER_ISA(enter_plain_search)(race, job);
        return;
    }
    fill_fp8_tables();
    PER_ISA(enter_plain_matrix)(race, job);
    bool shared_scales = (what->op == BLOCK_DEQUANT || what->op == ANTI_QUANT) &&
                         !job->offset.data && job->scale.type == LQ_F32 &&
                         job->block_rows * job->block_cols >= 1024;
    for (int i = 0; i < COUNT_OF(runs); i++)
        if (runs[i].op == what->op && runs[i].from == what->input && runs[i].to == what->output)
            race_enter(race, PLAIN_C, runs[i].run, shared_scales ? 2 : 1);
}
