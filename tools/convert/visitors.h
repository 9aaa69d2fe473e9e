/* The three things that a conversion does to a tile. Each writes to its job's `other` weight. */
#ifndef LANEQUANT_VISITORS_H
#define LANEQUANT_VISITORS_H

#include "stream/sweep.h"

visitor copy_visitor;
visitor decode_visitor;
/* The job's settings are the command's options. */
visitor quantise_visitor;

#endif
