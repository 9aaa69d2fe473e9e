/* The safetensors format: a 64-bit length, a JSON header of that length, then the tensors' data. */
#ifndef LANEQUANT_SAFETENSORS_H
#define LANEQUANT_SAFETENSORS_H

#include "checkpoints/files/tensor.h"

/* Our own entries in a file's metadata. */
#define VERSION_KEY "lanequant.format_version"
#define SCHEME_KEY "lanequant.scheme"
#define BLOCK_KEY "lanequant.block_size"
#define WEIGHT_KEY "lanequant.weight." /* followed by a weight's name */

/* Values of VERSION_KEY. The command writes version 1. Python writes version 2, which adds
 * WEIGHT_KEY. Any other is refused. */
#define FORMAT_VERSION "1"
#define LATEST_FORMAT_VERSION "2"

typedef struct header {
    tensor *tensors; /* when read, in the order of their data */
    size_t count;
    json_t *metadata; /* an object of strings; the tags of types are in `tensors` instead */
} header;

/* Checks the limits without parsing, and counts the header's members. Each is a tensor, except
 * that one may be the metadata. */
bool header_survey(const file *source, size_t *members, problem *why);
/* Reads and checks a header. The caller frees it, whether or not that succeeds. */
bool header_read(const file *source, header *result, problem *why);
/* Gives each tensor its offset, and returns the bytes that go before the data, or NULL. The caller
 * frees them. */
char *header_bytes(header *contents, size_t *size, problem *why);
void header_free(header *contents);

#endif
