/* NVFP4's codes for f16 and bf16, with no floating point per element.
 *
 * An e2m1 magnitude counts how many of the ties 0.25, 0.75, 1.25, 1.75, 2.5, 3.5 and 5 the quotient
 * has passed. For each e4m3 scale we find where x passes them, and then compare x's bits. The last
 * five ties are 1.25 and 1.75 times powers of two, and doubling a normal float adds a constant to
 * its bits. So a subtraction and a shift count each of those two series at once. */
#ifndef LQ_KERNELS_SEARCH_TIES_H
#define LQ_KERNELS_SEARCH_TIES_H

#include "kernels/elementwise/pieces.h"

enum { SCALE_CODES = 128 };

/* Each entry has two limits on x's bits, in its two halves. Index 1 has them the other way round,
 * so between them the two entries hold every element against both limits. */
typedef struct {
    uint32_t single[2][SCALE_CODES]; /* the last magnitudes before 0.25 and 0.75 */
    uint32_t series[2][SCALE_CODES]; /* half of the first magnitudes past 1.25 and 1.75 */
    int least_scale;                 /* the first code whose divisor is normal in x's type */
} tie_table;

/* Fills in the table for that type of x and tensor scale. Returns false if none can serve. */
#define find_ties PER_TIER(lq_find_ties)
bool find_ties(lq_type from, float g, tie_table *table);

/* Encodes a piece of 1 x 16 blocks, unless a scale is NaN or too small. Returns whether it has. The
 * scales are in row-major order, and are followed by a batch of further scales that suit
 * the table. */
#define encode_by_ties PER_TIER(lq_encode_by_ties)
bool encode_by_ties(const piece *p, const tie_table *table, const uint8_t *scales);

#endif
