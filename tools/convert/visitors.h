/* The things that a conversion does to each tile of an entry. */
#ifndef LANEQUANT_VISITORS_H
#define LANEQUANT_VISITORS_H

#include "checkpoints/write/shards.h"
#include "stream/sweep.h"

visitor copy_visitor;     /* moves bytes */
visitor decode_visitor;   /* moves floats, which it may decode or take from or to a stack */
visitor quantise_visitor; /* sums the error too */
visitor amax_visitor;     /* writes nothing, and leaves the largest magnitude in max_error */

/* The job that takes the visitor over the target's entry. The target must outlive it. */
job job_for(const target *t, visitor *visit, const crew *team);

#endif
