/* The codes of integer weights, apart from how a tensor stores them and their scales. The products
 * choose a microkernel by these, so types that have the same codes share one. */
#ifndef LQ_CODECS_CODES_H
#define LQ_CODECS_CODES_H

#include "simd/compiler.h"

#include <stdbool.h>
#include <stdint.h>

typedef enum lq_codes {
    NO_CODES, /* the weights are multiplied in floating point */
    CODES_INT8,
    CODES_INT6,
    CODES_INT5,
    CODES_UINT5,
    CODES_INT4,
    CODES_UINT4,
    CODES_INT3,
    CODES_UINT2,
    CODES_E2M1,
    CODES_IQ4,
    /* Narrower codes, once they have been expanded to a byte each. */
    CODES_SMALL_BYTES,
    CODES_UINT5_BYTES
} lq_codes;

typedef struct lq_code_format {
    int bits;
    int least, most;     /* of the values */
    const int8_t *table; /* each code's value. Without it, the codes count up from `least`. */
} lq_code_format;

/* Twice an e2m1 value is a whole number. */
static const int8_t doubled_e2m1[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
static const int8_t iq4_values[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                      1,    13,   25,  38,  53,  69,  89,  113};

static const lq_code_format code_formats[] = {
    [CODES_INT8] = {8, -128, 127, 0},
    [CODES_INT6] = {6, -32, 31, 0},
    [CODES_INT5] = {5, -16, 15, 0},
    [CODES_UINT5] = {5, 0, 31, 0},
    [CODES_INT4] = {4, -8, 7, 0},
    [CODES_UINT4] = {4, 0, 15, 0},
    [CODES_INT3] = {3, -4, 3, 0},
    [CODES_UINT2] = {2, 0, 3, 0},
    [CODES_E2M1] = {4, -12, 12, doubled_e2m1},
    [CODES_IQ4] = {4, -127, 113, iq4_values},
    [CODES_SMALL_BYTES] = {8, -16, 16, 0}, /* or twice that, in runs of half the length */
    [CODES_UINT5_BYTES] = {8, 0, 31, 0},
};

INLINE int code_bits(lq_codes codes) { return code_formats[codes].bits; }

#endif
