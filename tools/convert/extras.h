/* Sorts the files of the input folder into those to convert, to copy and to leave out. */
#ifndef LANEQUANT_EXTRAS_H
#define LANEQUANT_EXTRAS_H

#include <jansson.h>

/* The keys of each object are paths within the folder. */
typedef struct extras {
    json_t *converted; /* shards, indexes and configs, which the command writes itself */
    json_t *copied;    /* with their sizes */
    json_t *left_out;  /* with the reasons */
    json_t *linked;    /* files that are links to somewhere outside the model, with where to */
} extras;

extras extras_new(void);
/* Sorts every file that is not yet in `converted`. It follows links, and protects what they lead to
 * from the output. The keys of `models` are the converted models' folders: "" or such as
 * "unet/". */
void extras_find(extras *files, const char *folder, json_t *models);
void extras_copy(const extras *files, const char *folder);
void extras_free(extras *files);

#endif
