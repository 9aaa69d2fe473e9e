/* Staging copies a call's tensors next to guard pages, which crash a stray read or write, and
 * surrounds their rows with filler bytes. Afterwards it finds what the library did to them. */
#ifndef TESTS_STAGE_H
#define TESTS_STAGE_H

#include "support/call.h"

#define ALL_SLOTS ((1u << SLOTS) - 1)

/* Where the tensors go. By default each one ends where a guard page begins. */
typedef struct layout {
    bool after_guard; /* instead, each starts where a guard page ends */
    unsigned shifted; /* a bit for each slot that lies `shift` bytes away from its guard page */
    int shift;
    unsigned gapped; /* a bit for each slot that has `gap` bytes between rows */
    int64_t gap;
} layout;

/* A copy of `shapes` that lasts until the next one. Its inputs hold the data of `pattern`, repeated
 * where they are larger, and its outputs and buffers hold filler. */
call stage(const call *shapes, const call *pattern, layout l, const lq_context *context);

/* Whether a tensor that `stage` gave holds `pattern`, repeated, or only filler if that is NULL, and
 * still has filler around its rows. Any NaN equals any other. Prints the first difference. */
bool staged_holds(const call *staged, slot s, const lq_tensor *pattern);

/* Whether the workspace and the packed buffer still have filler around them. */
bool buffers_are_intact(const call *staged);

#endif
