/* JSON files that Python writes and users edit: config.json and the shard index. */
#ifndef LANEQUANT_JSON_FILE_H
#define LANEQUANT_JSON_FILE_H

#include "io/json.h"

enum { MAX_MODEL_TENSORS = 200000 };

/* The file's object. Numbers other than plain integers can't be read from it, only saved again. */
json_t *load_json(const char *path);
/* Writes a file of the output folder. */
void save_json(const char *name, const json_t *object);

#endif
