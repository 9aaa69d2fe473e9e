/* Finds the description of an operator. Each has the name of its function in the library, without
 * "lq_". The exception is lq_linear, which is "linear_packed": "linear" packs its weights first.
 * "flat_dequant" and Ascend's names, such as "FlatQuant", have no function of their own. */
#ifndef LANEQUANT_CATALOGUE_CATALOGUE_H
#define LANEQUANT_CATALOGUE_CATALOGUE_H

#include "catalogue/call.h"

/* Counts through all the operators, from 0. NULL after the last one. */
const op_description *op_at(int index);

/* NULL for an unknown name. */
const op_description *op_named(const char *name);

#endif
