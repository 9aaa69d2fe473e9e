/* Opening models for the command, which ends at its first error. */
#ifndef LANEQUANT_MODELS_H
#define LANEQUANT_MODELS_H

#include "checkpoints/weights.h"

void open_checkpoint(checkpoint *model, const char *path);
/* Opens the checkpoint too. `given` is the user's block size, or NULL. */
void open_weights(checkpoint *model, const char *path, const block *given, weights *found);

#endif
