/* Sums over a tensor's values, and over their differences from another's. */
#ifndef LANEQUANT_TALLY_H
#define LANEQUANT_TALLY_H

#include "lanequant.h"

typedef struct tally {
    double signal, noise; /* sums of squares: of the values, and of the differences */
    double max_error;
    int64_t nans, infinities; /* among the values */
} tally;

/* Both take views without gaps, of types that lq_cast widens to f32. */
void count_nonfinite(tally *sums, const lq_context *context, const lq_tensor *values);
/* This counts the non-finite values too. A NaN or infinity is an infinite error, unless the other
 * tensor has the same. */
void add_differences(tally *sums, const lq_context *context, const lq_tensor *values,
                     const lq_tensor *others);

void add_tally(tally *sums, const tally *part);
/* The root mean square of the differences, over that of the values. */
double relative_error(const tally *sums);
double snr_decibels(const tally *sums);

#endif
