/* The microkernels for integer codes, which multiply them by int8 activations. */
#include "kernels/products/integer_any.h"
#include "kernels/products/integer_prepare.h"
#include "kernels/products/integer_row.h"

/* The loops that are compiled for some codes. The first four are the usual loop, for runs of each
 * length, and ANY is integer_any.h. All give the same bytes. */
enum { LONG = 1, SHIFTED_LONG = 2, SHORT = 4, SHIFTED_SHORT = 8, ANY = 16 };

INLINE int loop_for(int run, bool has_shifts) {
    return (run == LONG_RUN ? LONG : SHORT) << has_shifts;
}

INLINE tile_form form_of(lq_codes codes, int loop) {
    return (tile_form){.codes = codes,
                       .run = loop & (LONG | SHIFTED_LONG) ? LONG_RUN : SHORT_RUN,
                       .has_shifts = loop & (SHIFTED_LONG | SHIFTED_SHORT),
                       .held_rows = DOT_HELD_ROWS};
}

/* The usual call scales each run on its own, and has blocks of 2^n runs. Its loop needs next to no
 * bookkeeping, which would otherwise take half of a low tile's time. This returns n, or -1 for any
 * other call. */
static inline int usual_block_shift(const lq_microkernel_call *call) {
    const int64_t runs = call->blocks.runs_per_block;
    if (call->runs_together > 1) return -1;
    /* A call that lies within one block can take that block as vast. */
    if (call->blocks.runs_left >= call->cols / SHORT_RUN >> (call->run == LONG_RUN)) return 31;
    return call->blocks.runs_left == runs && !(runs & (runs - 1)) ? __builtin_ctzll(runs) : -1;
}

INLINE void multiply_usual_tile(lq_microkernel_call *call, int64_t row, int rows, tile_form form) {
    tile t = start_tile(call, row, rows, form);
    multiply_runs(&t, call->cols / form.run, usual_block_shift(call));
    end_tile(&t, call);
}

/* Packed codes take tiles of four rows, as many rows are expanded first. */
INLINE void multiply(lq_microkernel_call *call, lq_codes codes, int loops) {
    const bool is_packed = code_bits(codes) < 8;
    const int tall = is_packed ? 4 : DOT_HELD_ROWS > 4 ? DOT_HELD_ROWS : DOT_TILE_ROWS;
    const int wanted = usual_block_shift(call) < 0 ? ANY : loop_for(call->run, call->shifts);
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        if (!(loops & wanted & 1 << i)) continue;
        multiply_tiles(call, multiply_usual_tile, form_of(codes, 1 << i), tall);
        return;
    }
    if (loops & ANY)
        multiply_tiles(call, multiply_any_tile, form_of(codes, ANY), is_packed ? 4 : DOT_TILE_ROWS);
}

INLINE void multiply_one_row(lq_microkernel_call *call, lq_codes codes, int loops) {
    const int wanted = loop_for(call->run, call->heads->whole.shift_type);
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        if (loops & wanted & 1 << i) multiply_row(call, form_of(codes, 1 << i));
    }
}

INLINE void expand(lq_codes codes, const uint8_t *packed, int64_t cols, uint8_t *to) {
    for (int64_t col = 0; col < cols; col += LONG_RUN, packed += packed_bytes(codes, LONG_RUN)) {
        UNROLLED_FOR (int64_t i = 0; i < LONG_RUN * NR / VECTOR_BYTES; i++)
            vi_store(to + col * NR + i * VECTOR_BYTES,
                     load_weights(codes, packed, i / DOT_PARTS, i % DOT_PARTS));
    }
}

static void multiply_small_bytes(lq_microkernel_call *call) {
    multiply(call, CODES_SMALL_BYTES, LONG | SHIFTED_LONG | SHORT | SHIFTED_SHORT | ANY);
}

static void multiply_uint5_bytes(lq_microkernel_call *call) {
    if (needs_two_sums(CODES_UINT5_BYTES))
        multiply(call, CODES_UINT5_BYTES, SHIFTED_LONG);
    else
        multiply_small_bytes(call);
}

/* Each line has a name, the codes, the loops that their types need, the microkernel for them once
 * they are expanded, and the rows from which expanding pays. int8 is expanded only to leave out
 * the heads, so that a call can take more than a stretch. */
// clang-format off
#define MICROKERNELS(X)                                                 \
    X(int8,  CODES_INT8,  LONG | SHIFTED_LONG | ANY, int8,        48)   \
    X(int6,  CODES_INT6,  SHORT,                     small_bytes, 13)   \
    X(int5,  CODES_INT5,  LONG,                      small_bytes, 13)   \
    X(uint5, CODES_UINT5, SHIFTED_LONG,              uint5_bytes, 13)   \
    X(int4,  CODES_INT4,  LONG | SHIFTED_LONG | ANY, small_bytes, 13)   \
    X(uint4, CODES_UINT4, SHIFTED_LONG,              small_bytes, 13)   \
    X(int3,  CODES_INT3,  SHORT,                     small_bytes, 13)   \
    X(uint2, CODES_UINT2, SHIFTED_SHORT,             small_bytes, 13)   \
    X(e2m1,  CODES_E2M1,  LONG | SHORT | ANY,        small_bytes, 13)   \
    X(iq4,   CODES_IQ4,   LONG,                      int8,        13)
// clang-format on

#define FUNCTIONS(name, codes, loops, expanded, rows)                                        \
    static void multiply_##name(lq_microkernel_call *call) { multiply(call, codes, loops); } \
    static void multiply_row_##name(lq_microkernel_call *call) {                             \
        multiply_one_row(call, codes, loops);                                                \
    }                                                                                        \
    static void expand_##name(const uint8_t *packed, int64_t cols, uint8_t *to) {            \
        expand(codes, packed, cols, to);                                                     \
    }

MICROKERNELS(FUNCTIONS)

#define DESCRIPTOR(name, kind, loops, expanded_name, rows)                  \
    {.codes = (kind),                                                       \
     .form = form_for,                                                      \
     .prepare = prepare_integers,                                           \
     .one_row = {#name "_" LQ_TIER "_one_row", multiply_row_##name},        \
     .one_row_runs = ((loops) & (LONG | SHIFTED_LONG) ? LONG_RUN : 0) |     \
                     ((loops) & (SHORT | SHIFTED_SHORT) ? SHORT_RUN : 0),   \
     .direct = {#name "_" LQ_TIER, multiply_##name},                        \
     .expanded = {#name "_" LQ_TIER "_expanded", multiply_##expanded_name}, \
     .expand = expand_##name,                                               \
     .expand_from = (rows),                                                 \
     .expanded_bytes = 1},

static lq_operand_form form_for(lq_type weights) {
    const lq_codes codes = codes_of(weights);
    /* A tensor of int4 or int8 is in two's complement, and GGUF's codes count up, but for Q8_0. */
    const int signs = codes == CODES_INT8 ? 0x80 : codes == CODES_INT4 ? 0x88 : 0;
    const bool counts_up = is_gguf(weights) && codes != CODES_INT8;
    return (lq_operand_form){.bits = code_bits(codes),
                             .unit = unit_of(codes),
                             .flip = is_negated(codes)              ? 0xFF
                                     : counts_up == DOT_IS_UNSIGNED ? 0
                                                                    : signs,
                             .value_bytes = dot_value_bytes(is_small(codes)),
                             .factor = 1};
}

const lq_microkernel LQ_DESCRIPTORS[] = {MICROKERNELS(DESCRIPTOR){0}};
