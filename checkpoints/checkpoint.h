/* A model on disk: one safetensors file, or a Hugging Face folder. Only headers are in memory.
 *
 * A folder's tensors may be spread over several safetensors files, called shards. Its index is a
 * JSON file whose weight_map says which shard has each tensor.
 *
 * Reading a model takes three steps, each with its own header:
 *
 *     checkpoint_open(&model, path, &why)                     the tensors as they are stored
 *     weights_find(&model, NULL, &found, &why)                weights.h: what they mean
 *     decode_tile(worker, weight, part, LQ_BF16, out, &why)   decoder.h: their values
 */
#ifndef LANEQUANT_CHECKPOINT_H
#define LANEQUANT_CHECKPOINT_H

#include "checkpoints/files/document.h"
#include "checkpoints/files/safetensors.h"

#define CONFIG_NAME "config.json"
#define PARAMS_NAME "params.json" /* Mistral's own config */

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
    char *path;
    bool is_folder;
    shard *shards; /* each keeps its file open */
    size_t shard_count;
    stored *by_name; /* every shard's tensors, sorted */
    size_t tensor_count;
    int64_t bytes;           /* of all tensors' data */
    char *index_name;        /* NULL if there is one shard and no index */
    json_t *index;           /* without its weight_map */
    json_t *config, *params; /* NULL if absent, and for a lone file */
} checkpoint;

/* The caller closes it, whether or not this succeeds. */
bool checkpoint_open(checkpoint *model, const char *path, problem *why);
/* The same for a set of a folder's files that the caller has chosen. No index is read. */
bool checkpoint_open_shards(checkpoint *model, const char *folder, json_t *names, problem *why);
void checkpoint_close(checkpoint *model);

/* NULL if there is no such tensor. */
const stored *checkpoint_find(const checkpoint *model, const char *name);
/* The same for the name made of the first `length` bytes of `start`, and then `end`. */
const stored *checkpoint_find_joined(const checkpoint *model, const char *start, size_t length,
                                     const char *end);

/* Reads `size` bytes of a tensor's data, from `offset` bytes into them. */
bool try_read_stored(const stored *source, void *data, int64_t size, int64_t offset, problem *why);

/* Loads a JSON file of a folder. It is no error if there is none, and *document is then NULL. */
bool load_if_present(const char *folder, const char *name, json_t **document, problem *why);

/* A diffusers pipeline is a folder with a model_index.json, whose sub-folders are the models. */
bool is_pipeline(const char *path);
/* An array of the names of the sub-folders that hold safetensors files, in order, or NULL. */
json_t *pipeline_models(const char *path, problem *why);

#endif
