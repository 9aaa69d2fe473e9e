/* The loops around the microkernels: packing panels, widening scales, and the epilogue. */
#include "kernels/products/pairs.h"
#include "kernels/products/tiles.h"
#include "simd/transpose.h"

/* ---- Packing ---- */

/* A square has a vector of each of VECTOR_BYTES / unit rows. It starts at byte `at` of row `first`,
 * and in the panel its vectors lie NR units apart. */
INLINE int64_t place_in_panel(int unit, int64_t first, int64_t at, int64_t vector) {
    return at * NR + (vector * NR + first) * unit;
}

#define UNROLLED_32 _Pragma("GCC unroll 32")

INLINE void pack_units(int unit, const lq_panel_rows *from, uint8_t *panel) {
    const vi flip = u8_splat(from->flip);
    const int64_t bytes = from->bytes, padded_bytes = from->padded_bytes;
    for (int64_t at = 0; at < padded_bytes; at += VECTOR_BYTES) {
        const bool is_whole = at + VECTOR_BYTES <= bytes;
        for (int64_t first = 0; first < NR; first += VECTOR_BYTES / unit) {
            uint8_t *const *rows = from->rows + first;
            vi v[NR];
            if (is_whole) {
                UNROLLED_32 for (int64_t i = 0; i < VECTOR_BYTES / unit; i++) v[i] =
                    vi_load(rows[i] + at) ^ flip;
            } else {
                const int64_t start = min_i64(at, bytes);
                UNROLLED_32 for (int64_t i = 0; i < VECTOR_BYTES / unit; i++) v[i] =
                    vi_load_partial(rows[i] + start, bytes - start) ^ flip;
            }
            transpose_units(unit, v);
            UNROLLED_32 for (int64_t i = 0; i < VECTOR_BYTES / unit; i++) {
                if (is_whole || at + i * unit < padded_bytes)
                    vi_store(panel + place_in_panel(unit, first, at, i), v[i]);
            }
        }
    }
}

static void pack(const lq_panel_rows *from, uint8_t *panel) {
    if (from->unit == 2) pack_units(2, from, panel);
    if (from->unit == 4) pack_units(4, from, panel);
    if (from->unit == 8) pack_units(8, from, panel);
}

/* For the ends of rows, and for a few rows alone, such as those of an embedding. */
INLINE void gather_row(int unit, const uint8_t *panel, const lq_panel_rows *to, int64_t row,
                       int64_t start) {
    const uint64_t flip = to->flip * UINT64_C(0x0101010101010101);
    const int64_t bytes = to->bytes;
    uint8_t *target = to->rows[row];
    for (int64_t at = start; at < bytes; at += unit) {
        uint64_t codes = 0;
        memcpy(&codes, panel + place_in_panel(unit, row, at, 0), unit);
        codes ^= flip;
        if (at + unit <= bytes)
            memcpy(target + at, &codes, unit);
        else
            memcpy(target + at, &codes, (size_t)(bytes - at));
    }
}

INLINE void unpack_units(int unit, const uint8_t *panel, const lq_panel_rows *to) {
    const vi flip = u8_splat(to->flip);
    const int64_t whole = to->rows[0] && to->rows[NR - 1] ? to->bytes & -(int64_t)VECTOR_BYTES : 0;
    for (int64_t at = 0; at < whole; at += VECTOR_BYTES) {
        for (int64_t first = 0; first < NR; first += VECTOR_BYTES / unit) {
            vi v[NR];
            UNROLLED_32 for (int64_t i = 0; i < VECTOR_BYTES / unit; i++) v[i] =
                vi_load(panel + place_in_panel(unit, first, at, i)) ^ flip;
            transpose_units(unit, v);
            UNROLLED_32 for (int64_t i = 0; i < VECTOR_BYTES / unit; i++)
                vi_store(to->rows[first + i] + at, v[i]);
        }
    }
    for (int64_t row = 0; row < NR; row++)
        if (to->rows[row]) gather_row(unit, panel, to, row, whole);
}

static void unpack(const uint8_t *panel, const lq_panel_rows *to) {
    if (to->unit == 2) unpack_units(2, panel, to);
    if (to->unit == 4) unpack_units(4, panel, to);
    if (to->unit == 8) unpack_units(8, panel, to);
}

/* ---- Widening ---- */

INLINE void widen_scales_of(lq_type type, const uint8_t *panel, int64_t blocks, float *to) {
    const int64_t ahead =
        max_i64(bytes_of(type, blocks * NR), 2048); /* the next call's, at least */
    for (int64_t at = 0; at < blocks * NR; at += BATCH) {
        const uint8_t *source = panel + bytes_of(type, at);
        UNROLLED for (int64_t i = 0; i < bytes_of(type, BATCH); i += LINE)
            prefetch((uintptr_t)source + ahead + i);
        store_floats(LQ_F32, (uint8_t *)(to + at), load_scale_pair(type, source));
    }
}

static void widen_scales(lq_type type, const uint8_t *panel, int64_t blocks, float *to) {
    if (type == LQ_F32) widen_scales_of(LQ_F32, panel, blocks, to);
    if (type == LQ_F16) widen_scales_of(LQ_F16, panel, blocks, to);
    if (type == LQ_BF16) widen_scales_of(LQ_BF16, panel, blocks, to);
    if (type == LQ_E8M0) widen_scales_of(LQ_E8M0, panel, blocks, to);
    if (type == LQ_E4M3) widen_scales_of(LQ_E4M3, panel, blocks, to);
}

static void repeat(const float *values, int64_t count, float *to) {
    for (int64_t i = 0; i < count; i++) {
        f32_store(to + i * NR, f32_splat(values[i]));
        f32_store(to + i * NR + LANES, f32_splat(values[i]));
    }
}

INLINE void widen_from(lq_type type, const uint8_t *from, int64_t count, float *to) {
    _Alignas(VECTOR_BYTES) uint8_t padded[BATCH * sizeof(float)];
    for (int64_t at = 0; at < count; at += BATCH) {
        const uint8_t *source = from + bytes_of(type, at);
        if (count - at < BATCH) {
            memset(padded, 0, (size_t)bytes_of(type, BATCH));
            source = memcpy(padded, source, (size_t)bytes_of(type, count - at));
        }
        store_floats(LQ_F32, (uint8_t *)(to + at), load_batch(type, source));
    }
}

static void widen(lq_type type, const uint8_t *from, int64_t count, float *to) {
    switch (type) {
    case LQ_F32: widen_from(LQ_F32, from, count, to); break;
    case LQ_F16: widen_from(LQ_F16, from, count, to); break;
    case LQ_BF16: widen_from(LQ_BF16, from, count, to); break;
    case LQ_E4M3: widen_from(LQ_E4M3, from, count, to); break;
    case LQ_E5M2: widen_from(LQ_E5M2, from, count, to); break;
    case LQ_HIF8: widen_from(LQ_HIF8, from, count, to); break;
    case LQ_E2M1: widen_from(LQ_E2M1, from, count, to); break;
    case LQ_E8M0: widen_from(LQ_E8M0, from, count, to); break;
    case LQ_INT8: widen_from(LQ_INT8, from, count, to); break;
    case LQ_INT4: widen_from(LQ_INT4, from, count, to); break;
    case LQ_NO_TYPE:
    case LQ_F64:
    case LQ_INT32:
    case LQ_INT64:
    case LQ_UINT64: __builtin_trap();
    }
}

/* ---- What quantising leaves over ---- */

static void subtract(const lq_x_row *codes, float *values) {
    lq_block_cursor blocks = codes->blocks;
    float scale = 0;
    for (int64_t at = 0; at < codes->cols; at += BATCH) {
        const floats q = load_int8(codes->values + at);
        UNROLLED for (int64_t i = 0; i < 4; i++) {
            const int64_t col = at + i * LANES;
            if (col % LONG_RUN == 0 && col < codes->cols)
                scale = codes->scales[next_block(&blocks)];
            f32_store(values + col, f32_fma(q.v[i], f32_splat(-scale), f32_load(values + col)));
        }
    }
}

/* ---- The epilogue ---- */

INLINE bool finish_as(lq_type type, lq_epilogue e) {
    floats zero_if_finite = {0};
    for (int64_t at = 0; at < e.count; at += BATCH) {
        UNROLLED for (int64_t i = 0; i < bytes_of(type, BATCH); i += LINE)
            prefetch((uintptr_t)e.later_y + bytes_of(type, at) + i);
        floats f;
        UNROLLED for (int64_t i = 0; i < 4; i++) {
            const int64_t col = at + i * LANES;
            f.v[i] = f32_load(e.sums + col);
            if (e.more_sums) f.v[i] += f32_load(e.more_sums + col);
            f.v[i] *= f32_splat(e.factor);
            zero_if_finite.v[i] += f.v[i] * f32_splat(0);
            if (e.scales) f.v[i] *= f32_load(e.scales + bytes_of(LQ_F32, col));
            if (e.bias) f.v[i] += f32_load(e.bias + col);
        }
        _Alignas(VECTOR_BYTES) uint8_t last[BATCH * sizeof(float)];
        uint8_t *target = e.y + bytes_of(type, at);
        const bool is_whole = e.count - at >= BATCH;
        store_floats(type, is_whole ? target : last, f);
        if (!is_whole) memcpy(target, last, (size_t)bytes_of(type, e.count - at));
    }
    return !any_nan(zero_if_finite);
}

static bool finish(const lq_epilogue *e) {
    if (e->type == LQ_F16) return finish_as(LQ_F16, *e);
    if (e->type == LQ_BF16) return finish_as(LQ_BF16, *e);
    return finish_as(LQ_F32, *e);
}

const lq_panel_kernels PER_TIER(lq_panels) = {NR,     pack,  unpack,   widen_scales,
                                              repeat, widen, subtract, finish};
