/* Lists the output's weights. They are the input's, except for some models' experts, which loaders
 * want in one stack when they are float but as separate matrices when they are quantised. */
#ifndef LANEQUANT_EXPERTS_H
#define LANEQUANT_EXPERTS_H

#include "checkpoints/write/plan.h"

bool list_entries(plan *p, problem *why);

/* Whether transformers makes a layer of each expert. Otherwise it decodes them into one stack. */
bool keeps_experts_apart(const plan *p);

/* The tile of the stack that holds this tile of the expert's matrix. */
tile tile_in_stack(const slice *s, tile part);

#endif
