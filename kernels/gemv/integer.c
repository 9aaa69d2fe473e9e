/* The GEMV kernel for int8 or int4 on both sides. Each run is summed exactly, and then scaled. */
#include "codecs/gguf.h"
#include "kernels/gemv/passes.h"
#include "kernels/products/integer_codes.h"

INLINE vi load_row_weights(lq_type weights, const uint8_t *source, int half) {
    const vi codes = codes_of_batch(weights, source, half);
    if (DOT_IS_UNSIGNED) return codes ^ u8_splat(bias_of(codes_of(weights)));
    return is_small(codes_of(weights)) ? u8_sub(codes ^ u8_splat(8), u8_splat(8)) : codes;
}

/* To find the excess (see simd/dot.h), this multiplies one more row, whose weights are all the
 * bias. */
INLINE void add_step(const lq_gemv_call *call, gemv_pass pass, int64_t offset,
                     dot_sums sums[][PASS_A_ROWS]) {
    const bool small = is_small(codes_of(pass.weights));
    UNROLLED_FOR (int r = 0; r < pass.rows + DOT_IS_UNSIGNED; r++) {
        UNROLLED_FOR (int half = 0; half < batches_in_step(pass.weights); half++) {
            const int64_t col = offset * batches_in_step(pass.weights) + half * BATCH;
            vi w = u8_splat(bias_of(codes_of(pass.weights)));
            if (r < pass.rows)
                w = load_row_weights(pass.weights, call->w[pass.row + r] + offset, half);
            UNROLLED_FOR (int i = 0; i < pass.a_rows; i++) {
                const uint8_t *a = call->a + a_row_of(call, pass, i) * call->a_stride;
                sums[r][i] = dot_along(small, sums[r][i], w, a + col * dot_value_bytes(small));
            }
        }
    }
}

INLINE void add_run(const lq_gemv_call *call, gemv_pass pass, int64_t run,
                    vf totals[][PASS_A_ROWS]) {
    const bool small = is_small(codes_of(pass.weights));
    dot_sums sums[GEMV_W_ROWS + 1][PASS_A_ROWS];
    UNROLLED_FOR (int r = 0; r <= pass.rows; r++) {
        UNROLLED_FOR (int i = 0; i < pass.a_rows; i++) sums[r][i] = (dot_sums){0};
    }
    const int64_t end = bytes_of(pass.weights, min_i64((run + 1) * call->run, call->cols));
    int64_t offset = bytes_of(pass.weights, run * call->run);
    do {
        prefetch_step(call, pass, offset);
        add_step(call, pass, offset, sums);
    } while ((offset += VECTOR_BYTES) < end);

    UNROLLED_FOR (int r = 0; r < pass.rows; r++) {
        const vf w_scale = f32_splat(call->scales[pass.row + r][call->block_of[run]]);
        UNROLLED_FOR (int i = 0; i < pass.a_rows; i++) {
            const uint8_t *a_scales = call->a_scales + a_row_of(call, pass, i) * call->a_stride;
            const vf scale = w_scale * f32_load_splat(a_scales + bytes_of(LQ_F32, run));
            const vi sum = i32_sub(dot_total(small, &sums[r][i], 0, 0),
                                   dot_total(small, &sums[pass.rows][i], 0, 0));
            totals[r][i] = f32_fma(i32_to_f32(sum), scale, totals[r][i]);
        }
    }
}

INLINE void multiply_pass(const lq_gemv_call *call, gemv_pass pass) {
    vf totals[GEMV_W_ROWS][PASS_A_ROWS];
    UNROLLED_FOR (int r = 0; r < pass.rows; r++) {
        UNROLLED_FOR (int i = 0; i < pass.a_rows; i++) totals[r][i] = f32_splat(0);
    }
    for (int64_t run = 0; run * call->run < call->cols; run++) add_run(call, pass, run, totals);
    add_sums(call, pass, totals, 1);
}

static void multiply(const lq_gemv_call *call) {
    if (call->weights == LQ_INT8) multiply_passes(call, multiply_pass, LQ_INT8, true);
    if (call->weights == LQ_INT4) multiply_passes(call, multiply_pass, LQ_INT4, true);
}

static lq_gemv_form form_for(lq_type weights) {
    const bool small = is_small(codes_of(weights));
    const int size = dot_value_bytes(small);
    lq_gemv_form form = {
        {.step = step_of(weights)}, size, adds_in_16_bits(small) ? 8 * BATCH : 1 << 14};
    for (int i = 0; i < form.order.step; i++) {
        const int place = i % BATCH,
                  byte = size == 1 ? place : place * 2 % BATCH + place * 2 / BATCH;
        form.order.columns[i] = (uint8_t)(byte * batches_in_step(weights) + i / BATCH);
    }
    return form;
}

const lq_gemv_kernel LQ_DESCRIPTORS = {
    .name = "gemv_integer_" LQ_TIER,
    .a_type = LQ_INT8,
    .most_rows = LANES == 16 ? 8 : 5,
    .form_for = form_for,
    .multiply = multiply,
};
