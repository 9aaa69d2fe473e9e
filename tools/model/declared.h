/* What a model declares about its quantisation, in config.json and in its files' metadata. */
#ifndef LANEQUANT_DECLARED_H
#define LANEQUANT_DECLARED_H

#include "model/weights.h"

/* True also if it declares none. */
bool declares_known_scheme(const checkpoint *model, problem *why);

/* Sets the block of a weight that has a scale. Shapes alone rarely settle it: 576 rows with 5
 * scales suit every height from 116 to 143. */
bool find_block(const checkpoint *model, const block *given, weight *w, problem *why);

/* Takes every declaration out of a config.json. */
void remove_quantization_config(json_t *config);

#endif
