/* What --force may remove from an output folder that exists: a model's own files, and those that
 * this run writes anew. */
#ifndef LANEQUANT_REPLACED_H
#define LANEQUANT_REPLACED_H

#include "convert/extras.h"

/* The files that would go, as a new set. Dies if the folder holds any other. */
json_t *replaced_files(const char *folder, const extras *files);

#endif
