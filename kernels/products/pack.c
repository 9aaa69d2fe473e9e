/* Turning rows into a panel and back, by transposing squares of vectors. */
#include "codecs/scalar.h"
#include "kernels/products/entries.h"
#include "kernels/products/strips.h"
#include "simd/transpose.h"

/* Where byte `at` of the first row goes in the panel. */
INLINE int64_t place_in_panel(const lq_panel_rows *rows, int64_t at) {
    return at * NR + (at >> rows->piece_shift) * rows->gap;
}

/* A square is one vector from each of VECTOR_BYTES / unit rows. Once it is transposed, its vectors go
 * to these places, counted from that of its corner. */
INLINE void find_places(int unit, const lq_panel_rows *rows, int64_t *places) {
    for (int64_t i = 0; i < VECTOR_BYTES / unit; i++) places[i] = place_in_panel(rows, i * unit);
}

/* A square can have more vectors than UNROLLED_FOR unrolls. */
#define UNROLLED_32_FOR _Pragma("GCC unroll 32") for

enum { STORES_AHEAD = 4096 }; /* in bytes */

/* Unless a gap falls inside a square, its places are constants. */
INLINE void pack_units(int unit, bool is_split, const lq_panel_rows *from, uint8_t *panel) {
    const vi flip = u8_splat(from->flip);
    const int64_t bytes = from->bytes, padded_bytes = from->padded_bytes, start = from->start;
    int64_t places[NR];
    find_places(unit, from, places);
    for (int64_t at = 0; at < padded_bytes; at += VECTOR_BYTES) {
        const bool is_whole = at + VECTOR_BYTES <= bytes;
        for (int64_t first = 0; first < NR; first += VECTOR_BYTES / unit) {
            uint8_t *const *rows = from->rows + first,
                           *corner = panel + place_in_panel(from, at) + first * unit;
            vi v[NR];
            /* The stores jump about too much for the CPU's own prefetching. */
            const int64_t later = place_in_panel(from, at) + first * VECTOR_BYTES + STORES_AHEAD;
            if (from->is_kept)
                prefetch((uintptr_t)panel + later, VECTOR_BYTES / unit * VECTOR_BYTES);
            if (is_whole) {
                UNROLLED_32_FOR (int64_t i = 0; i < VECTOR_BYTES / unit; i++)
                    v[i] = vi_load(rows[i] + start + at) ^ flip;
            } else {
                const int64_t done = min_i64(at, bytes);
                UNROLLED_32_FOR (int64_t i = 0; i < VECTOR_BYTES / unit; i++)
                    v[i] = vi_load_partial(rows[i] + start + done, bytes - done) ^ flip;
            }
            transpose_units(unit, v);
            UNROLLED_32_FOR (int64_t i = 0; i < VECTOR_BYTES / unit; i++) {
                const int64_t place = is_split ? places[i] : i * unit * NR;
                if (is_whole || at + i * unit < padded_bytes) vi_store(corner + place, v[i]);
            }
        }
    }
}

void PER_TIER(lq_pack)(const lq_panel_rows *from, uint8_t *panel) {
    const bool is_split = from->gap && INT64_C(1) << from->piece_shift < VECTOR_BYTES;
    if (from->unit == 2) pack_units(2, true, from, panel);
    if (from->unit == 4 && is_split) pack_units(4, true, from, panel);
    if (from->unit == 4 && !is_split) pack_units(4, false, from, panel);
    if (from->unit == 8) pack_units(8, true, from, panel);
}

/* For the ends of rows, and for a few rows alone, such as those of an embedding. */
INLINE void gather_row(int unit, const uint8_t *panel, const lq_panel_rows *to, int64_t row,
                       int64_t start) {
    const uint64_t flip = to->flip * UINT64_C(0x0101010101010101);
    const int64_t bytes = to->bytes;
    uint8_t *target = to->rows[row] + to->start;
    for (int64_t at = start; at < bytes; at += unit) {
        uint64_t codes = 0;
        memcpy(&codes, panel + place_in_panel(to, at) + row * unit, unit);
        codes ^= flip;
        if (at + unit <= bytes)
            memcpy(target + at, &codes, unit);
        else
            memcpy(target + at, &codes, (size_t)(bytes - at));
    }
}

INLINE void unpack_units(int unit, const uint8_t *panel, const lq_panel_rows *to) {
    const vi flip = u8_splat(to->flip);
    int64_t places[NR];
    find_places(unit, to, places);
    const int64_t whole = to->rows[0] && to->rows[NR - 1] ? to->bytes & -(int64_t)VECTOR_BYTES : 0;
    for (int64_t at = 0; at < whole; at += VECTOR_BYTES) {
        for (int64_t first = 0; first < NR; first += VECTOR_BYTES / unit) {
            const uint8_t *corner = panel + place_in_panel(to, at) + first * unit;
            vi v[NR];
            UNROLLED_32_FOR (int64_t i = 0; i < VECTOR_BYTES / unit; i++)
                v[i] = vi_load(corner + places[i]) ^ flip;
            transpose_units(unit, v);
            UNROLLED_32_FOR (int64_t i = 0; i < VECTOR_BYTES / unit; i++)
                vi_store(to->rows[first + i] + to->start + at, v[i]);
        }
    }
    for (int64_t row = 0; row < NR; row++)
        if (to->rows[row]) gather_row(unit, panel, to, row, whole);
}

void PER_TIER(lq_unpack)(const uint8_t *panel, const lq_panel_rows *to) {
    if (to->unit == 2) unpack_units(2, panel, to);
    if (to->unit == 4) unpack_units(4, panel, to);
    if (to->unit == 8) unpack_units(8, panel, to);
}
