/* What a tensor's name says about its place in a model.
 *
 * In "model.layers.0.mlp.up_proj.weight", the module is all but ".weight", and the layer is its
 * last part, "up_proj". "model.layers.0" is one of the model's numbered blocks, which have nothing
 * to do with the blocks that share a scale. */
#ifndef LANEQUANT_NAMES_H
#define LANEQUANT_NAMES_H

#include <stdbool.h>
#include <stddef.h>

/* All but the last part of a tensor's name. The caller frees it. */
char *module_of(const char *name);

/* Whether the module that is the first `length` bytes of the name lies in a numbered block. */
bool is_in_block(const char *name, size_t length);
bool is_known_linear(const char *module);
/* An embedding, output head, norm or router, all of which lose much and save little. */
bool is_sensitive(const char *module);
/* An embedding or an output head, which is as large as the vocabulary. */
bool is_vocabulary(const char *module);
/* Whether the name is that of a tensor that may hold all of a layer's experts. */
bool is_expert_stack(const char *name);
/* The length of "model.layers.0.mlp.experts" if the name is of one expert's tensor, or 0. */
int experts_length(const char *name);

/* Engines join some layers, such as q, k and v, into one matrix. This gives a name that all members
 * of the module's set share, or NULL if it is in none. The caller frees it. */
char *fused_set(const char *module);

#endif
