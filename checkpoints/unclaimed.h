/* Looks for parts that no layout has claimed, without which a weight would decode wrongly. */
#ifndef LANEQUANT_UNCLAIMED_H
#define LANEQUANT_UNCLAIMED_H

#include "checkpoints/layouts/layout.h"
#include "checkpoints/weights.h"

/* Whether the name is one that quantisers give to a weight's parts, and no real parameter has. */
bool is_scale_name(const char *name);

bool check_unclaimed(const weights *found, const declaration *d, problem *why);

#endif
