/* The scale search in plain C, for finite bf16 data: it tries each candidate scale on each block.
 * Compiled once per instruction set. */
#include "plain_loops.h"

enum { WIDEST_BLOCK = 128 };

typedef struct search_block {
    float x[WIDEST_BLOCK];
    const float *importance;
} search_block;

/* Adding and subtracting a large power of two rounds a value to that power's last bit. */
SPECIALISED float round_to(lq_type type, float value) {
    if (type == LQ_INT4) {
        value = value < 7 ? value : 7;
        value = value > -8 ? value : -8;
        return value + 0x1.8p23f - 0x1.8p23f;
    }
    int32_t magnitude = least(bits_of(value) & INT32_MAX, bits_of(6));
    float power = float_of(greatest(magnitude & F32_INFINITY, bits_of(1)) + (22 << 23));
    return copysignf(float_of(magnitude) + power - power, value);
}

/* Returns the index of the scale with the least error. */
SPECIALISED int best_scale(lq_type type, const search_block *block, int width, const float *scales,
                           int count) {
    float least_error = INFINITY;
    int best = 0;
    for (int c = 0; c < count; c++) {
        float error = 0, inverse = 1 / scales[c];
#pragma omp simd reduction(+ : error)
        for (int i = 0; i < width; i++) {
            float difference = block->x[i] - round_to(type, block->x[i] * inverse) * scales[c];
            error += block->importance[i] * difference * difference;
        }
        best = error < least_error ? c : best;
        least_error = error < least_error ? error : least_error;
    }
    return best;
}

/* Each of these stores the block's scale, and returns its value. */

SPECIALISED float search_int4(const search_block *block, int width, float amax, float *stored) {
    enum { COUNT = 18 };
    int positive = 0;
    for (int i = 0; i < width; i++) positive |= block->x[i] == amax;
    float extreme = positive ? amax : -amax, scales[COUNT] = {amax / 7};
    for (int c = 1; c < COUNT; c++) scales[c] = extreme / (-6.75f - (float)c / 4);
    return *stored = scales[best_scale(LQ_INT4, block, width, scales, COUNT)];
}

SPECIALISED float search_mxfp4(const search_block *block, float amax, uint8_t *stored) {
    float plain = float_of(greatest((int32_t)(bits_of(amax) >> 23) - 2, 2) << 23);
    float scales[] = {plain, plain / 2, plain * 2};
    float best = scales[best_scale(LQ_E2M1, block, 32, scales, COUNT_OF(scales))];
    *stored = bits_of(best) >> 23;
    return best;
}

SPECIALISED float search_nvfp4(const search_block *block, float amax, uint8_t *stored) {
    enum { COUNT = 9 };
    int first = least(greatest((int)nv_scale_code(amax, NV_TENSOR_SCALE) - 2, 1), 0x7F - COUNT);
    float scales[COUNT];
    for (int c = 0; c < COUNT; c++)
        scales[c] = decode_minifloat(LQ_E4M3, first + c) * NV_TENSOR_SCALE;
    int best = best_scale(LQ_E2M1, block, 16, scales, COUNT);
    *stored = first + best;
    return scales[best];
}

SPECIALISED void search(const bench_job *job, case_operator op, int width) {
    for (int64_t b = 0; b < job->rows * job->cols / width; b++) {
        const uint16_t *x = (const uint16_t *)job->x.data + b * width;
        search_block block;
        block.importance = (const float *)job->importance.data + b * width % job->cols;
        convert(LQ_BF16, LQ_F32, COPY, (plain_operands){0}, x, block.x, width);
        float amax = width == 16 ? amax_of_16(x) : decode(LQ_BF16, amax_run(LQ_BF16, x, width));
        float scale = op == BLOCK_QUANT
                          ? search_int4(&block, width, amax, (float *)job->scale.data + b)
                      : op == MX_QUANT ? search_mxfp4(&block, amax, (uint8_t *)job->scale.data + b)
                                       : search_nvfp4(&block, amax, (uint8_t *)job->scale.data + b);
        convert_run(LQ_F32, op == BLOCK_QUANT ? LQ_INT4 : LQ_E2M1, DIVIDE, scale, block.x,
                    (char *)job->y.data + b * width / 2, width);
    }
}

static void run_search(const bench_job *job, int method) {
    (void)method;
    if (job->what.op == NV_QUANT)
        search(job, NV_QUANT, 16);
    else if (job->what.op == MX_QUANT)
        search(job, MX_QUANT, 32);
    else if (job->block_cols == 32)
        search(job, BLOCK_QUANT, 32);
    else
        search(job, BLOCK_QUANT, 128);
}

void PER_ISA(enter_plain_search)(bench_race *race, const bench_job *job) {
    bool usual_width =
        job->what.op != BLOCK_QUANT || job->block_cols == 32 || job->block_cols == 128;
    if (job->what.input == LQ_BF16 && usual_width && job->cols % WIDEST_BLOCK == 0)
        race_enter(race, PLAIN_C, run_search, 1);
}
