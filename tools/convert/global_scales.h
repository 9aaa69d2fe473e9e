/* NVFP4's global scales, which take a pass over the weights before any can be quantised. */
#ifndef LANEQUANT_GLOBAL_SCALES_H
#define LANEQUANT_GLOBAL_SCALES_H

#include "convert/plan.h"
#include "stream/sweep.h"

/* Sets each entry's global_scale. Layers that vLLM joins into one matrix get the same, since it
 * keeps only one for all of them. */
void find_global_scales(plan *p, crew *team);

/* transformers ignores the global scales of the experts that it stacks, so theirs must be 1. */
bool needs_unit_global_scale(const plan *p, const entry *e);

#endif
