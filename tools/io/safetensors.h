/* The safetensors format: a 64-bit length, a JSON header of that length, then the tensors' data. */
#ifndef LANEQUANT_SAFETENSORS_H
#define LANEQUANT_SAFETENSORS_H

#include "io/files.h"
#include "io/tensor.h"

enum { MAX_FILE_TENSORS = 50000 };

/* A file whose metadata gives another version is refused. */
#define VERSION_KEY "lanequant.format_version"
#define FORMAT_VERSION "1"

typedef struct header {
    tensor *tensors; /* when read, in the order of their data */
    size_t count;
    json_t *metadata; /* an object of strings, without the tags of U8 tensors' types */
} header;

/* Reads and checks a header. The caller frees it, whether or not that succeeds. */
bool header_read(const file *source, header *result, problem *why);
/* Gives each tensor its offset, and writes the header. Its owner then writes the data. */
void header_write(const file *target, header *contents);
void header_free(header *contents);

#endif
