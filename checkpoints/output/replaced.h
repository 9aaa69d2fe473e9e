/* What an output may remove from a folder that exists: a model's own files, and those that it
 * writes anew. Sets of names are the keys of JSON objects, and hold paths within the folder. */
#ifndef LANEQUANT_REPLACED_H
#define LANEQUANT_REPLACED_H

#include "checkpoints/output/files.h"

/* Adds the weights of the model in the sub-folder `inside`, which is "" or ends with a slash: the
 * index and the shards that it names, or the one file. Files that only look like shards may be
 * anything, and so may weights in other formats, which we couldn't make again. It refuses a damaged
 * index, as the model's files are then unknown. */
bool add_model_files(json_t *names, const char *folder, const char *inside, problem *why);

/* Adds all the folder's files to `going`. Refuses if one is neither a model's nor in `written`. */
bool check_replaceable(const char *folder, json_t *written, json_t *going, problem *why);

#endif
