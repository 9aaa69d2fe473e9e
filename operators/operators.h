/* The description of each operator. They have the names of the library's functions, without "lq_",
 * except that lq_linear is "linear_packed", and "linear" packs its weights first. */
#ifndef LANEQUANT_OPERATORS_OPERATORS_H
#define LANEQUANT_OPERATORS_OPERATORS_H

#include "operators/call.h"

/* Ends with NULL. */
extern const op_description *const op_all[];

/* NULL for an unknown name. */
const op_description *op_named(const char *name);

#endif
