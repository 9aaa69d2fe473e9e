/* Decides which weights get quantised, and in what blocks. */
#ifndef LANEQUANT_CHOOSE_H
#define LANEQUANT_CHOOSE_H

#include "convert/plan.h"

/* Fills in the block and the verdicts. It refuses if nothing is chosen, or if most of the model
 * would stay float without the user's asking. */
bool choose_weights(plan *p, problem *why);

/* Dies if a pattern of --only or --skip matches nothing, as it is then probably mistyped. */
void check_patterns(const plan *plans, size_t count);

#endif
