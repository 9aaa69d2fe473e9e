/* Our own files name their tensors as compressed-tensors does, and share its recogniser. */
#ifndef LANEQUANT_COMPRESSED_TENSORS_H
#define LANEQUANT_COMPRESSED_TENSORS_H

#include "checkpoints/layouts/layout.h"

bool recognise_compressed(candidate *c);

#endif
