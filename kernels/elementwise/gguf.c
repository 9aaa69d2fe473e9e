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
    _Alignas(VECTOR_BYTES) float stored[BATCH + MOST_RUNS], subs[BATCH + 2 * MOST_RUNS];
    const uint8_t *factors = (const uint8_t *)parts + offsetof(gguf_parts, factors);
    if (g->scale_type == LQ_F16)
        store_floats(LQ_F32, (uint8_t *)stored, load_floats(LQ_F16, factors));
    else
        store_floats(
            LQ_F32, (uint8_t *)stored,
            halved_fp4_scales(type, interleave(spread_for_shorts(vi_load(factors)), vi_zero())));
    for (int64_t i = 0; i < sub_factor_count(type); i += BATCH)
        store_floats(LQ_F32, (uint8_t *)(subs + i), load_int8(parts->sub_factors + i));

    /* Adding -0 changes nothing, not even the sign of a zero. */
    for (int64_t i = 0; i < (g->run == 16 ? MOST_RUNS : MOST_RUNS / 2); i += LANES) {
        vf scale = f32_load(stored + i), shift = f32_splat(-0.0F);
        if (g->sub_bits) {
            scale = f32_splat(stored[0]) * (f32_load(subs + i) - f32_splat((float)g->sub_bias));
            if (g->shift_type)
                shift = f32_splat(-stored[1]) *
                        f32_load(subs + (g->run == 16 ? MOST_RUNS : MOST_RUNS / 2) + i);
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
    for (int64_t col = 0; col < cols; col += BATCH) {
        floats f = load_int8(parts->codes + col);
        UNROLLED_FOR (int64_t i = 0; i < 4; i++) {
            const int64_t index = (int64_t)((uint64_t)col / run) + i * LANES / run;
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

INLINE void write_values_as(lq_type to, const gguf_parts *parts, const run_factors *factors,
                            int run, int64_t cols, cursor *at) {
    cursor local = *at; /* which no store to y can then change */
    if (to == LQ_F32) write_values(LQ_F32, parts, factors, run, cols, &local);
    if (to == LQ_F16) write_values(LQ_F16, parts, factors, run, cols, &local);
    if (to == LQ_BF16) write_values(LQ_BF16, parts, factors, run, cols, &local);
    *at = local;
}

/* Each step goes over all the blocks before the next starts. A vector load would otherwise wait for
 * the narrower stores just before it. */
enum { AT_ONCE = 8 };

static void decode_blocks(const lq_tile *tile, const uint8_t *x, int64_t cols, gguf_parts *parts,
                          run_factors *factors, cursor *at) {
    const lq_type type = tile->from;
    const lq_gguf_format *g = &gguf_formats[type];
    const int64_t count = divide_up(cols, K_BLOCK), bytes = stored_bytes(type, K_BLOCK);
    for (int64_t i = 0; i < count; i++)
        move_blocks(type, SPLIT, (uint8_t *)x + i * bytes, min_i64(K_BLOCK, cols - i * K_BLOCK),
                    &parts[i]);
    for (int64_t i = 0; i < count; i++) {
        widen_factors(type, &parts[i], min_i64(K_BLOCK, cols - i * K_BLOCK), &factors[i]);
        look_up_codes(g->codes, &parts[i]);
    }
    for (int64_t i = 0; i < count; i++, cols -= K_BLOCK) {
        if (g->run == 16)
            write_values_as(tile->to, &parts[i], &factors[i], 16, min_i64(K_BLOCK, cols), at);
        else
            write_values_as(tile->to, &parts[i], &factors[i], 32, min_i64(K_BLOCK, cols), at);
    }
}

void PER_TIER(lq_decode_gguf)(const lq_tile *tile) {
    const int64_t step = (int64_t)AT_ONCE * K_BLOCK;
    gguf_parts parts[AT_ONCE] = {0};
    run_factors factors[AT_ONCE] = {0};
    for (int64_t row = 0; row < tile->rows; row++) {
        const uint8_t *x = tile->x + row * tile->x_stride;
        cursor at = start_of_row(tile, &(operands){0}, row);
        for (int64_t col = 0; col < tile->cols; col += step)
            decode_blocks(tile, x + stored_bytes(tile->from, col), min_i64(step, tile->cols - col),
                          parts, factors, &at);
    }
    if (tile->stream) finish_streaming();
}
