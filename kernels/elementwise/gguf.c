/* Decoding GGUF's block types. Each type is first taken apart into the same arrays, so one loop
 * serves them all. */
#include "codecs/gguf_blocks.h"
#include "kernels/elementwise/batch.h"
#include "kernels/elementwise/entries.h"

enum { MOST_RUNS = K_BLOCK / 16 };

/* For each run of some gguf_parts. */
typedef struct {
    float scales[MOST_RUNS], shifts[MOST_RUNS];
} run_factors;

INLINE void widen_factors(lq_type type, const gguf_parts *parts, int64_t cols, run_factors *to) {
    const lq_gguf_format *g = &gguf_formats[type];
    float stored[BATCH + MOST_RUNS] = {0}, subs[BATCH + 2 * MOST_RUNS] = {0};
    const vi bytes = spread_for_shorts(vi_load(parts->factors));
    uint8_t halves[2 * VECTOR_BYTES] = {0};
    memcpy(halves, parts->factors, 2 * MOST_RUNS);
    store_floats(LQ_F32, (uint8_t *)stored,
                 g->scale_type == LQ_F16 ? load_floats(LQ_F16, halves)
                                         : halved_fp4_scales(type, interleave(bytes, vi_zero())));
    for (int64_t i = 0; i < sub_factor_count(type); i += BATCH)
        store_floats(LQ_F32, (uint8_t *)(subs + i), load_int8(parts->sub_factors + i));

    /* Adding -0 changes nothing, not even the sign of a zero. */
    for (int64_t i = 0; i < MOST_RUNS; i += LANES) {
        vf scale = f32_load(stored + i), shift = f32_splat(-0.0F);
        if (g->sub_bits) {
            scale = f32_splat(stored[0]) * (f32_load(subs + i) - f32_splat((float)g->sub_bias));
            if (g->shift_type)
                shift = f32_splat(-stored[1]) * f32_load(subs + K_BLOCK / g->run + i);
        } else if (g->shift_type) {
            shift = f32_load(stored + gguf_scale_count(type, cols) + i);
        }
        f32_store(to->scales + i, scale);
        f32_store(to->shifts + i, shift);
    }
}

/* Turns the codes into their values, as int8. Q8_0's are that already. */
INLINE void look_up_codes(lq_codes codes, gguf_parts *parts) {
    const lq_code_format *c = &code_formats[codes];
    if (codes == CODES_INT8 || !c->least) return;
    for (uint8_t *at = parts->codes; at < parts->codes + K_BLOCK; at += VECTOR_BYTES)
        vi_store(at, c->table ? lookup16(table16(c->table), vi_load(at))
                              : u8_add(vi_load(at), u8_splat(c->least)));
}

INLINE void write_values(lq_type to, const gguf_parts *parts, const run_factors *factors, int run,
                         int64_t cols, cursor *at) {
    const int run_shift = __builtin_ctz(run);
    for (int64_t col = 0; col < cols; col += BATCH) {
        floats f = load_int8(parts->codes + col);
        UNROLLED_FOR (int64_t i = 0; i < 4; i++) {
            const int64_t index = (col + i * LANES) >> run_shift;
            f.v[i] = f32_fma(f.v[i], f32_splat(factors->scales[index]),
                             f32_splat(factors->shifts[index]));
        }
        stream_slot slot;
        if (cols - col < BATCH) {
            store_floats(to, slot.bytes, f);
            memcpy(at->y, slot.bytes, (size_t)bytes_of(to, BATCH / 2));
            return;
        }
        store_floats(to, streams(at, to) ? slot.bytes : at->y, f);
        end_batch(at, LQ_INT8, to, &slot, 0);
        at->y += bytes_of(to, BATCH);
    }
}

void PER_TIER(lq_decode_gguf)(const lq_tile *tile) {
    const lq_gguf_format *g = &gguf_formats[tile->from];
    gguf_parts parts = {0};
    run_factors factors;
    for (int64_t row = 0; row < tile->rows; row++) {
        const uint8_t *x = tile->x + row * tile->x_stride;
        cursor at = {x, tile->y + row * tile->y_stride, 0, tile->stream ? 15 : UINTPTR_MAX};
        for (int64_t col = 0; col < tile->cols; col += K_BLOCK) {
            const int64_t cols = min_i64(K_BLOCK, tile->cols - col);
            move_blocks(tile->from, SPLIT, (uint8_t *)x + stored_bytes(tile->from, col), cols,
                        &parts);
            widen_factors(tile->from, &parts, cols, &factors);
            look_up_codes(g->codes, &parts);
            if (tile->to == LQ_F32) write_values(LQ_F32, &parts, &factors, g->run, cols, &at);
            if (tile->to == LQ_F16) write_values(LQ_F16, &parts, &factors, g->run, cols, &at);
            if (tile->to == LQ_BF16) write_values(LQ_BF16, &parts, &factors, g->run, cols, &at);
        }
    }
    if (tile->stream) finish_streaming();
}
