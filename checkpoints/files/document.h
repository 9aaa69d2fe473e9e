/* JSON files that Python writes and users edit, such as config.json and the shard index. */
#ifndef LANEQUANT_DOCUMENT_H
#define LANEQUANT_DOCUMENT_H

#include "checkpoints/files/json.h"

/* The file's object, or NULL. Numbers other than plain integers can't be read from it, but
 * document_text writes them again as they were spelt. */
json_t *document_load(const char *path, problem *why);
/* Visits the file's members instead of keeping them. */
bool document_visit(const char *path, json_visitor *visit, void *state, problem *why);

/* The text of a file that holds the object, or NULL. The caller frees it. */
char *document_text(const json_t *object, size_t *size, problem *why);

#endif
