/* Sorts the files of the input folder into those to convert, to copy and to leave out. */
#ifndef LANEQUANT_EXTRAS_H
#define LANEQUANT_EXTRAS_H

#include "checkpoints/output/output.h"

/* The keys of each object are paths within the folder. */
typedef struct extras {
    json_t *converted; /* shards, indexes and configs, which the caller lists and writes itself */
    json_t *copied;    /* with their sizes */
    json_t *left_out;  /* with the reasons */
    json_t *linked;    /* files that are links to somewhere outside the model, with where to */
} extras;

extras extras_new(void);
/* Sorts every file of the output's input that is not in `converted`. It follows links, and protects
 * what they lead to from the output. */
bool extras_find(extras *files, const output *out, problem *why);
bool extras_copy(const extras *files, const output *out, problem *why);
void extras_free(extras *files);

#endif
