/* The JSON files of an output folder: config.json, Mistral's params.json and the shard index. */
#ifndef LANEQUANT_CONFIGS_H
#define LANEQUANT_CONFIGS_H

#include "checkpoints/output/output.h"
#include "checkpoints/write/plan.h"

/* Whether the output's config.json names bf16 as the model's type, though the input's didn't. */
bool changes_type_to_bf16(const plan *p);

bool write_configs(const plan *p, const output *out, problem *why);
/* `bytes` counts the tensors' data. */
bool write_index(const plan *p, const output *out, json_t *weight_map, int64_t bytes, problem *why);

#endif
