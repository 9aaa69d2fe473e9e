/* The JSON files of an output folder: config.json, Mistral's params.json and the shard index. */
#ifndef LANEQUANT_CONFIGS_H
#define LANEQUANT_CONFIGS_H

#include "convert/plan.h"

/* Whether the output's config.json names bf16 as the model's type, though the input's didn't. */
bool changes_type_to_bf16(const plan *p);

void write_configs(const plan *p);
/* `bytes` counts the tensors' data. */
void write_index(const plan *p, json_t *weight_map, int64_t bytes);

#endif
