/* Encoding scaled bf16 with no floating point per element.
 *
 * A bf16 has only 128 mantissas, so a scale's significand gives only 128 different quotients, each
 * in (1/2, 2). They are computed once, exactly, and cut down to what rounding needs. An element is
 * then a look-up by its mantissa, plus its exponent, minus the scale's.
 *
 * x86/vbmi.h keeps all 128 entries and lookup/buckets.h packs them into 16. Each provides:
 *
 *   has_quotient_table(type, rounding), quotient_table_bytes(rounding)
 *   build_quotient_table(type, rounding, scale, table)
 *   quotient_bias(type, exponents)   from the scales' exponent fields, in 32-bit lanes
 *   scaled_encoder load_scaled_encoder(rounding, table, bias, sign_mask)
 *   encode_scaled_bf16(type, rounding, x, first, second, pairing, may_overflow)   a batch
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
