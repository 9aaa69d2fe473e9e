/* What a model says about its quantisation, all of which is untrue of a converted copy. */
#ifndef LANEQUANT_STALE_H
#define LANEQUANT_STALE_H

#include <jansson.h>
#include <stdbool.h>

/* Each of these takes the stale entries out of a JSON object, which may be NULL. */
void clean_config(json_t *config);
void clean_params(json_t *params);
void clean_metadata(json_t *metadata);

/* Whether this file, directly inside a model's folder, only describes its quantisation. */
bool is_side_file(const char *name);

#endif
