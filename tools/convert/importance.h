/* --importance: how much each column of a weight matters to its layer's output. */
#ifndef LANEQUANT_IMPORTANCE_H
#define LANEQUANT_IMPORTANCE_H

#include "checkpoints/write/plan.h"

/* Gives each chosen entry its vector in the file, or dies. Other vectors there do no harm. */
void attach_importance(plan *p, const checkpoint *vectors);

#endif
