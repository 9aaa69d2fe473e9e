/* What a tensor's name says about its place in a model.
 *
 * In "model.layers.0.mlp.up_proj.weight", the module is all but ".weight", and the layer is its
 * last part, "up_proj". "model.layers.0" is one of the model's numbered blocks, which have nothing
 * to do with the blocks that share a scale. */
#ifndef LANEQUANT_NAMES_H
#define LANEQUANT_NAMES_H

#include "checkpoints/output/files.h"

/* All but the last part of a tensor's name. */
short_text module_of(const char *name);

bool is_in_block(const char *module);
bool is_known_linear(const char *module);
/* An embedding, output head, norm or router, all of which lose much and save little. */
bool is_sensitive(const char *module);
bool is_head(const char *module);
/* An embedding or an output head, which is as large as the vocabulary. */
bool is_vocabulary(const char *module);
/* Whether the name is that of a tensor that may hold all of a layer's experts. */
bool is_expert_stack(const char *name);
/* The length of "model.layers.0.mlp.experts" if the name is of one expert's tensor, or 0. */
int experts_length(const char *name);

/* Engines join layers that have one input, such as q, k and v, into one matrix. This gives a name
 * that all the members of a well-known set share. Any other module keeps its own. */
short_text input_set(const char *module);

#endif
