/* The safetensors format: a 64-bit length, a JSON header of that length, then the tensors' data. */
#ifndef LANEQUANT_SAFETENSORS_H
#define LANEQUANT_SAFETENSORS_H

#include "checkpoints/files/tensor.h"

/* Our own entries in a file's metadata. */
#define VERSION_KEY "lanequant.format_version"
#define SCHEME_KEY "lanequant.scheme"
#define BLOCK_KEY "lanequant.block_size"
/* A weight's name follows each of these. The second marks one that is in FlatQuant's layout. */
#define WEIGHT_KEY "lanequant.weight."
#define FLAT_KEY "lanequant.flat."

/* Values of VERSION_KEY. The command writes version 1. Version 2 adds WEIGHT_KEY. Python writes
 * version 3, where each weight's codes have a last axis of 1, so that loaders which don't know the
 * format fail on their shape. header_read drops that axis. */
#define FORMAT_VERSION "1"
#define LATEST_FORMAT_VERSION "3"
#define DESCRIBING_VERSIONS LIST("2", LATEST_FORMAT_VERSION)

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
