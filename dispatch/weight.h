/* The checks of a weight, which all calls that take one share. */
#ifndef LQ_DISPATCH_WEIGHT_H
#define LQ_DISPATCH_WEIGHT_H

#include "dispatch/check.h"

enum {
    TYPES_UNSCALED = 1 << LQ_F16 | 1 << LQ_BF16 | TYPES_GGUF, /* codes that take no w_scale */
    TYPES_W_SCALE = TYPES_SCALE | 1 << LQ_E4M3
};

/* A checked weight. A part that it lacks is all zeros. */
typedef struct lq_weight_arg {
    lq_arg codes, scale, shift, tensor_scale;
    lq_block block;        /* neither side is 0 */
    int64_t experts, rows; /* G, which is 1 for a matrix, and N */
} lq_weight_arg;

/* Checks all but the data pointers, and calls the parts w, w_scale, w_shift and w_tensor_scale.
 * An absent one is NULL. `types` are those that w may have, and `sizes` the caller's block sizes.
 * Blocks may have any width that ends on a byte, and any codes with a scale may have a shift. */
lq_status lq_check_weight(const lq_tensor *w, const lq_tensor *w_scale, const lq_tensor *w_shift,
                          const lq_tensor *w_tensor_scale, lq_block sizes, unsigned types,
                          lq_weight_arg *arg, lq_error *error);

/* The same for the caller's lq_weight. `arg` points into `copy`. */
lq_status lq_read_weight(const lq_weight *given, unsigned types, lq_weight *copy,
                         lq_weight_arg *arg, lq_error *error);

/* The steps of lq_check_weight, for a call that takes only some of the parts. The first clears the others. */
lq_status lq_check_codes(const lq_tensor *w, unsigned types, lq_weight_arg *arg, lq_error *error);
lq_status lq_check_per_block(const char *name, const lq_tensor *tensor, unsigned types,
                             const lq_weight_arg *w, lq_arg *arg, lq_error *error);
lq_status lq_check_tensor_scale(const lq_tensor *tensor, lq_weight_arg *w, lq_error *error);

#endif
