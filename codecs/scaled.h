/* Encoding bf16 / scale with no floating point per element.
 *
 * A bf16 has only 128 mantissas. Dividing them by one scale's significand gives only 128 quotients,
 * each in (1/2, 2). A table holds those, computed exactly and then cut down to the bits that
 * rounding needs. To encode an element, we look its mantissa up, add its exponent, and subtract
 * the scale's.
 *
 * x86/vbmi.h keeps all 128 entries, and lookup/buckets.h packs them into 16. Each provides:
 *
 *   has_quotient_table(type, rounding)       whether this way can encode that format
 *   quotient_table_bytes(rounding)
 *   build_quotient_table(type, rounding, scale, table)
 *   quotient_bias(type, exponents)           what to subtract, from the scales' exponent fields
 *   load_scaled_encoder(rounding, table, bias, sign_mask)     one block's table, in registers
 *   encode_scaled_bf16(type, rounding, x, first, second, pairing, may_overflow)
 *                                            the codes of a batch, which lies in one or two blocks
 *
 * x holds no NaN, and scales lie in [2^-60, 2^60], which sends every subnormal x to zero. Results
 * stay below 2^32. */
#ifndef LQ_CODECS_SCALED_H
#define LQ_CODECS_SCALED_H

#include "simd/simd.h"

#if HAS_WIDE_LOOKUP
#include "codecs/x86/vbmi.h"
#else
#include "codecs/lookup/buckets.h"
#endif

#endif
