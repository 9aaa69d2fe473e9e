/* The formats that the command records in each file that it writes. */
#ifndef LANEQUANT_OWN_H
#define LANEQUANT_OWN_H

#include "checkpoints/layouts/layout.h"

/* Adds the format in a file's metadata, if there is one. */
bool declare_recorded(declaration *d, const json_t *metadata, problem *why);

#endif
