/* Decides which weights get quantised, and in what blocks. */
#ifndef LANEQUANT_CHOOSE_H
#define LANEQUANT_CHOOSE_H

#include "checkpoints/write/plan.h"

/* Fills in the block, the verdicts and the sets. */
bool choose_weights(plan *p, problem *why);
/* Refuses if nothing is chosen, or if most of the model stays float without the user's asking. */
bool check_choice(const plan *p, problem *why);

/* The first pattern that matches nothing in any plan, and so is probably mistyped, or NULL. */
const char *unmatched_pattern(const plan *plans, size_t count, const char *const *patterns);

#endif
