/* The microkernels for integer codes, which multiply them by int8 activations. */
#include "kernels/products/integer_any.h"
#include "kernels/products/integer_prepare.h"
#include "kernels/products/integer_row.h"
#include "kernels/products/integer_usual.h"

/* ---- The loops ---- */

/* Packed codes take strips of four rows, as many rows are expanded first. */
#define TALL(codes, rows) (code_bits(codes) < 8 ? 4 : (rows))
#define FORM(kind, length, shifted)                                                           \
    (strip_form) {                                                                            \
        .codes = (kind), .run = (length), .has_shifts = (shifted), .held_rows = DOT_HELD_ROWS \
    }

/* Defines the usual loop `name`, and name_row, which takes only the call's last row. */
#define USUAL(name, codes, run, has_shifts)                                                      \
    static void name##_row(lq_microkernel_call *call) {                                          \
        multiply_usual_strip(call, call->rows - 1, 1, FORM(codes, run, has_shifts));             \
    }                                                                                            \
    static void name(lq_microkernel_call *call) {                                                \
        const int tall = TALL(codes, DOT_HELD_ROWS > 4 ? DOT_HELD_ROWS : DOT_STRIP_ROWS);        \
        if (multiply_row_pairs(call, multiply_usual_strip, FORM(codes, run, has_shifts), tall) < \
            call->rows)                                                                          \
            name##_row(call);                                                                    \
    }

#define ANY(name, codes)                                                 \
    static void name(lq_microkernel_call *call) {                        \
        multiply_strips(call, multiply_any_strip, FORM(codes, 0, false), \
                        TALL(codes, DOT_STRIP_ROWS));                    \
    }

USUAL(int8_long, CODES_INT8, LONG_RUN, false)
USUAL(int8_shifted, CODES_INT8, LONG_RUN, true)
USUAL(int6_short, CODES_INT6, SHORT_RUN, false)
USUAL(int5_long, CODES_INT5, LONG_RUN, false)
USUAL(uint5_shifted, CODES_UINT5, LONG_RUN, true)
USUAL(int4_long, CODES_INT4, LONG_RUN, false)
USUAL(int4_shifted, CODES_INT4, LONG_RUN, true)
USUAL(uint4_shifted, CODES_UINT4, LONG_RUN, true)
USUAL(int3_short, CODES_INT3, SHORT_RUN, false)
USUAL(uint2_shifted, CODES_UINT2, SHORT_RUN, true)
USUAL(e2m1_long, CODES_E2M1, LONG_RUN, false)
USUAL(e2m1_short, CODES_E2M1, SHORT_RUN, false)
USUAL(iq4_long, CODES_IQ4, LONG_RUN, false)
USUAL(bytes_long, CODES_SMALL_BYTES, LONG_RUN, false)
USUAL(bytes_shifted, CODES_SMALL_BYTES, LONG_RUN, true)
USUAL(bytes_short, CODES_SMALL_BYTES, SHORT_RUN, false)
USUAL(bytes_short_shifted, CODES_SMALL_BYTES, SHORT_RUN, true)
USUAL(uint5_bytes_shifted, CODES_UINT5_BYTES, LONG_RUN, true)
ANY(int8_any, CODES_INT8)
ANY(int4_any, CODES_INT4)
ANY(e2m1_any, CODES_E2M1)
ANY(bytes_any, CODES_SMALL_BYTES)

/* ---- Codes that have several loops ---- */

static void int8_all(lq_microkernel_call *call) {
    (!is_usual(call, LONG_RUN) ? int8_any : call->shifts ? int8_shifted : int8_long)(call);
}

static void int4_all(lq_microkernel_call *call) {
    (!is_usual(call, LONG_RUN) ? int4_any : call->shifts ? int4_shifted : int4_long)(call);
}

static void e2m1_all(lq_microkernel_call *call) {
    (is_usual(call, LONG_RUN)    ? e2m1_long
     : is_usual(call, SHORT_RUN) ? e2m1_short
                                 : e2m1_any)(call);
}

/* Returns from the function if integer_row.h has taken the call. */
#define TRY_PLAIN_ROW(codes, run, scales)                          \
    if (is_plain_row(call, run, scales)) {                         \
        multiply_plain_row(call, FORM(codes, run, false), scales); \
        return;                                                    \
    }

static void int8_all_row(lq_microkernel_call *call) {
    TRY_PLAIN_ROW(CODES_INT8, LONG_RUN, LQ_F16)
    (call->shifts ? int8_shifted_row : int8_long_row)(call);
}

static void int4_all_row(lq_microkernel_call *call) {
    TRY_PLAIN_ROW(CODES_INT4, LONG_RUN, LQ_F16)
    TRY_PLAIN_ROW(CODES_INT4, LONG_RUN, LQ_BF16)
    (call->shifts ? int4_shifted_row : int4_long_row)(call);
}

static void e2m1_all_row(lq_microkernel_call *call) {
    TRY_PLAIN_ROW(CODES_E2M1, LONG_RUN, LQ_E8M0)
    TRY_PLAIN_ROW(CODES_E2M1, LONG_RUN, LQ_GGUF_MXFP4)
    TRY_PLAIN_ROW(CODES_E2M1, SHORT_RUN, LQ_E4M3)
    TRY_PLAIN_ROW(CODES_E2M1, SHORT_RUN, LQ_GGUF_NVFP4)
    (call->run == LONG_RUN ? e2m1_long_row : e2m1_short_row)(call);
}

/* Unless sums have 16 bits, small bytes are like any others. The loops that are then never called
 * take no time to compile. */
static void bytes_all(lq_microkernel_call *call) {
    if (is_usual(call, SHORT_RUN))
        (call->shifts ? bytes_short_shifted : bytes_short)(call);
    else if (!adds_in_16_bits(true))
        int8_all(call);
    else
        (!is_usual(call, LONG_RUN) ? bytes_any : call->shifts ? bytes_shifted : bytes_long)(call);
}

static void uint5_bytes(lq_microkernel_call *call) {
    if (adds_in_16_bits(true))
        uint5_bytes_shifted(call);
    else
        int8_shifted(call);
}

/* ---- The descriptors ---- */

INLINE void expand(lq_codes codes, const uint8_t *packed, int64_t cols, uint8_t *to) {
    for (int64_t col = 0; col < cols; col += LONG_RUN, packed += packed_bytes(codes, LONG_RUN)) {
        UNROLLED_FOR (int64_t i = 0; i < LONG_RUN * NR / VECTOR_BYTES; i++)
            vi_store(to + col * NR + i * VECTOR_BYTES,
                     load_weights(codes, packed, i / DOT_PARTS, i % DOT_PARTS));
    }
}

/* Decoding is nearly free beside vpdpbusd, which leaves half of the vector units idle. */
#if defined(LQ_VNNI) && defined(LQ_AVX512)
enum { SOON = 24, LATE = 48 };
#elif defined(LQ_VNNI) || defined(LQ_DOTPROD)
enum { SOON = 13, LATE = 13 };
#else
enum { SOON = 7, LATE = 9 };
#endif

/* Each line has a name, the codes, the runs of their usual loops, their loops when they are packed
 * and when they are expanded, and the rows from which expanding pays. int8 is "expanded" by a copy,
 * which leaves out the heads. */
// clang-format off
#define MICROKERNELS(X)                                                            \
    X(int8,  CODES_INT8,  LONG_RUN,             int8_all,      int8_all,    64)    \
    X(int6,  CODES_INT6,  SHORT_RUN,            int6_short,    bytes_all,   SOON)  \
    X(int5,  CODES_INT5,  LONG_RUN,             int5_long,     bytes_all,   SOON)  \
    X(uint5, CODES_UINT5, LONG_RUN,             uint5_shifted, uint5_bytes, SOON)  \
    X(int4,  CODES_INT4,  LONG_RUN,             int4_all,      bytes_all,   LATE)  \
    X(uint4, CODES_UINT4, LONG_RUN,             uint4_shifted, bytes_all,   LATE)  \
    X(int3,  CODES_INT3,  SHORT_RUN,            int3_short,    bytes_all,   SOON)  \
    X(uint2, CODES_UINT2, SHORT_RUN,            uint2_shifted, bytes_all,   SOON)  \
    X(e2m1,  CODES_E2M1,  LONG_RUN | SHORT_RUN, e2m1_all,      bytes_all,   SOON)  \
    X(iq4,   CODES_IQ4,   LONG_RUN,             iq4_long,      int8_all,    SOON)
// clang-format on

#define EXPAND(name, codes, ...)                                                  \
    static void expand_##name(const uint8_t *packed, int64_t cols, uint8_t *to) { \
        expand(codes, packed, cols, to);                                          \
    }

MICROKERNELS(EXPAND)

#define DESCRIPTOR(name, kind, runs, on_packed, on_expanded, rows) \
    {.codes = (kind),                                              \
     .form = form_for,                                             \
     .prepare = prepare_integers,                                  \
     .usual_runs = (runs),                                         \
     .one_row = {#name "_" LQ_TIER "_one_row", on_packed##_row},   \
     .direct = {#name "_" LQ_TIER, on_packed},                     \
     .expanded = {#name "_" LQ_TIER "_expanded", on_expanded},     \
     .expand = expand_##name,                                      \
     .expand_from = (rows),                                        \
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
