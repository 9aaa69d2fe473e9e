/* Puts a finished draft in its place. */
#ifndef LANEQUANT_COMMIT_H
#define LANEQUANT_COMMIT_H

#include "checkpoints/output/output.h"

/* After a failure, the place is as it was. */
bool output_commit(output *out, problem *why);

#endif
