/* For tests that spoil one thing in a valid call. The call must then return the right status, name
 * the argument in one line, and write nothing. */
#ifndef TESTS_SPOIL_H
#define TESTS_SPOIL_H

#include "support/check.h"

/* The call to spoil, the call as it was, and their context. */
extern call spoilt, valid;
extern lq_context spoilt_context;

/* A call with every optional tensor. Its sizes differ, so no axis can stand in for another. */
call full_call(operator_id op);

/* Makes `spoilt` and `valid` copies of the model. */
void start_from(call model);

/* `words` are separated by spaces, and the message must have each. */
void expect_refusal(lq_status status, const char *words);

/* REFUSES(CAST, spoilt.t[X].data = NULL, LQ_BAD_POINTER, "x") */
#define REFUSES(op, change, status, words) \
    (start_from(full_call(op)), (void)(change), expect_refusal(status, words))

/* Runs the next statement for each tensor that the operator has, each time from an unspoilt call. */
#define FOR_EACH_TENSOR(s, op)           \
    for (slot s = 0; (s) < SLOTS; (s)++) \
        if (start_from(full_call(op)), is_present(&spoilt.t[s]))

/* A back end has the same packed layout as its -base form, which lq_isa lists just before it. */
static inline bool share_packed_buffers(lq_isa a, lq_isa b) { return a / 2 == b / 2; }

/* linear reads these only while it packs them. */
static inline bool is_only_packed(operator_id op, slot s) {
    return op == LINEAR && s >= W && s <= W_TENSOR_SCALE;
}

#endif
