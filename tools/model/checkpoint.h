/* A model on disk: one safetensors file, or a Hugging Face folder. Only headers are in memory. */
#ifndef LANEQUANT_CHECKPOINT_H
#define LANEQUANT_CHECKPOINT_H

#include "io/json_file.h"
#include "io/safetensors.h"

#define CONFIG_NAME "config.json"

typedef struct shard {
    char *name; /* within the folder; NULL for a lone file */
    file file;
    header header;
} shard;

/* A tensor and where it lies. */
typedef struct stored {
    tensor *tensor;
    const shard *shard;
} stored;

typedef struct checkpoint {
    const char *path;
    bool is_folder;
    shard *shards;
    size_t shard_count;
    stored *by_name; /* every shard's tensors, sorted */
    size_t tensor_count;
    int64_t bytes;    /* of all tensors' data */
    char *index_name; /* NULL if there is one shard and no index */
    json_t *index;    /* without its weight_map */
    json_t *config;   /* NULL if there is none */
} checkpoint;

/* A lone file borrows the config.json beside it only if it has scales that we didn't write. */
void checkpoint_open(checkpoint *model, const char *path);
void checkpoint_close(checkpoint *model);
/* NULL if there is no such tensor. */
const stored *checkpoint_find(const checkpoint *model, const char *name);

#endif
