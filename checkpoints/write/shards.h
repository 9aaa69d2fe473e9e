/* Writes a model's files. Each shard holds the weights of the input's shard with the same name. */
#ifndef LANEQUANT_SHARDS_H
#define LANEQUANT_SHARDS_H

#include "checkpoints/output/output.h"
#include "checkpoints/write/plan.h"

/* An entry, and the tensors of the output that it goes to. */
typedef struct target {
    const plan *plan;
    entry *entry;
    stored data, scale;
} target;

/* Refuses if the output would have more tensors than can be read again. */
bool check_tensor_count(const plan *p, problem *why);

/* Writes the data of one shard's targets, in any order and from any threads, with the functions
 * below. It leaves each entry with its tensor scale. */
typedef bool shard_filler(void *state, target *targets, size_t count, problem *why);
/* Writes the configs and the index too, if the model has them. */
bool write_model(plan *p, const output *out, shard_filler *fill, void *state, problem *why);

/* In memory, a tile's rows have no gaps. */
bool try_write_tile(const stored *into, grid shape, tile part, const void *data, problem *why);
/* Views, without data, of what write_codes takes for a chosen entry's values x. */
lq_weight parts_for(const plan *p, const entry *e, const lq_tensor *x);
/* Writes a tile's codes and scales as they are. It may spoil the codes in memory. */
bool write_codes(const target *t, tile part, const lq_weight *w, problem *why);

#endif
