#include "io/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "io/text.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "files are little-endian, and their bytes go to the library as they are"
#endif

#define METADATA "__metadata__"
#define TYPE_TAG "lanequant.dtype."
enum { LENGTH_BYTES = 8 };

static bool needs_tag(lq_type type) { return type == LQ_HIF8 || type == LQ_INT4; }

/* ---- Reading ------------------------------------------------------------------------------- */

static bool read_sizes(const json_t *array, int64_t *sizes) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *size = json_array_get(array, i);
        sizes[i] = json_integer_value(size);
        if (!json_is_integer(size) || sizes[i] < 0) return false;
    }
    return json_is_array(array);
}

/* Leaves the offset relative to the start of the data. */
static bool read_entry(const json_t *entry, tensor *result, problem *why) {
    const char *name = result->name;
    const char *dtype_name = json_string_value(json_object_get(entry, "dtype"));
    if (!dtype_name) return refuse(why, "tensor %s has no dtype", name);
    result->dtype = dtype_named(dtype_name);
    if (!result->dtype) return refuse(why, "tensor %s has the unknown dtype %s", name, dtype_name);
    result->type = result->dtype->type;

    const json_t *shape = json_object_get(entry, "shape");
    result->rank = (int)json_array_size(shape);
    if (result->rank > LQ_MAX_RANK)
        return refuse(why, "tensor %s has rank %d, over the limit of %d", name, result->rank,
                      LQ_MAX_RANK);
    result->bytes = read_sizes(shape, result->shape) ? tensor_size(result) : -1;
    if (result->bytes < 0) return refuse(why, "tensor %s has an invalid shape", name);

    int64_t range[2] = {0};
    const json_t *offsets = json_object_get(entry, "data_offsets");
    if (json_array_size(offsets) != 2 || !read_sizes(offsets, range))
        return refuse(why, "tensor %s has invalid data_offsets", name);
    if (range[1] - range[0] != result->bytes)
        return refuse(why, "tensor %s needs %" PRId64 " bytes, but its data_offsets span %" PRId64,
                      name, result->bytes, range[1] - range[0]);
    result->offset = range[0];
    return true;
}

/* Moves the tensor's tag, if it has one, from the metadata into its type. */
static bool take_tag(json_t *metadata, tensor *tagged, problem *why) {
    char *key = new_text(TYPE_TAG "%s", tagged->name);
    const char *tag = json_string_value(json_object_get(metadata, key));
    if (tag) tagged->type = lq_type_from_name(tag);
    bool valid = !tag || (needs_tag(tagged->type) && tagged->dtype == dtype_named("U8")) ||
                 refuse(why, "%s is %s, but only U8 tensors take a tag: hif8 or int4", key, tag);
    json_object_del(metadata, key);
    free(key);
    return valid;
}

static bool read_entries(json_t *root, header *result, problem *why) {
    const char *key;
    json_t *value, *metadata = json_object_get(root, METADATA);
    if (metadata && !json_is_null(metadata) && json_object_update(result->metadata, metadata))
        return refuse(why, METADATA " is not an object");
    json_object_foreach(result->metadata, key, value) {
        if (!json_is_string(value)) return refuse(why, METADATA " entry %s is not a string", key);
    }
    json_object_del(root, METADATA);
    const char *version = json_string_value(json_object_get(result->metadata, VERSION_KEY));
    if (version && strcmp(version, FORMAT_VERSION) != 0)
        return refuse(why,
                      VERSION_KEY " is %s, and this lanequant reads only " FORMAT_VERSION
                                  ": the file needs a newer one",
                      version);

    size_t count = json_object_size(root);
    if (count > MAX_FILE_TENSORS)
        return refuse(why, "%zu tensors are over the limit of %d in a file", count,
                      MAX_FILE_TENSORS);
    result->tensors = allocate(count, sizeof(tensor));
    json_object_foreach(root, key, value) {
        tensor *next = &result->tensors[result->count++];
        next->name = new_text("%s", key);
        if (!read_entry(value, next, why) || !take_tag(result->metadata, next, why)) return false;
    }
    return true;
}

static int by_position(const void *left, const void *right) {
    const tensor *a = left, *b = right;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    if (a->bytes != b->bytes) return a->bytes < b->bytes ? -1 : 1;
    return strcmp(a->name, b->name);
}

/* The tensors must cover the file from `start` to its end exactly. */
static bool locate_data(header *result, int64_t start, int64_t file_size, problem *why) {
    if (result->count) qsort(result->tensors, result->count, sizeof(tensor), by_position);
    int64_t end = start;
    for (size_t i = 0; i < result->count; i++) {
        tensor *next = &result->tensors[i];
        if (next->offset < end - start)
            return refuse(why, "tensor %s overlaps the one before it", next->name);
        if (next->offset > end - start)
            return refuse(why, "there is a hole in the data before tensor %s", next->name);
        if (next->bytes > file_size - end)
            return refuse(why, "the file is truncated: it ends inside tensor %s", next->name);
        next->offset = end;
        end += next->bytes;
    }
    return end == file_size ||
           refuse(why, "%" PRId64 " bytes at the end belong to no tensor", file_size - end);
}

static bool read_length(const file *source, uint64_t *length, problem *why) {
    char start[32] = "";
    file_read(source, start, source->size < 31 ? source->size : 31, 0);
    memcpy(length, start, LENGTH_BYTES);
    if (starts_with(start, LFS_POINTER)) return refuse(why, LFS_ADVICE);
    if (source->size <= LENGTH_BYTES)
        return refuse(why, "the file is truncated: it has only %" PRId64 " bytes", source->size);
    if (!start[LENGTH_BYTES] || !strchr("{ \t\r\n", start[LENGTH_BYTES]))
        return refuse(why, "this is not a safetensors file: it has no JSON header");
    if (*length > MAX_JSON_BYTES)
        return refuse(why, "the header's size, %" PRIu64 " bytes, is over the limit of %d MiB",
                      *length, MAX_JSON_BYTES >> 20);
    return (int64_t)*length <= source->size - LENGTH_BYTES ||
           refuse(why, "the file is truncated: it ends inside its header");
}

bool header_read(const file *source, header *result, problem *why) {
    *result = (header){.metadata = json_object()};
    uint64_t length;
    if (!read_length(source, &length, why)) return false;
    char *text = allocate(length, 1);
    file_read(source, text, (int64_t)length, LENGTH_BYTES);
    json_t *root = parse_json_object(text, length, MAX_FILE_TENSORS, why);
    free(text);
    bool valid = root && read_entries(root, result, why) &&
                 locate_data(result, LENGTH_BYTES + (int64_t)length, source->size, why);
    json_decref(root);
    return valid;
}

void header_free(header *contents) {
    for (size_t i = 0; i < contents->count; i++) free(contents->tensors[i].name);
    free(contents->tensors);
    json_decref(contents->metadata);
}

/* ---- Writing ------------------------------------------------------------------------------- */

static void print_entry(FILE *text, char before, const char *name, json_t *value) {
    json_t *entry = json_pack("{so}", name, value);
    fputc(before, text);
    json_dumpf(entry, text, JSON_COMPACT | JSON_EMBED);
    json_decref(entry);
}

static json_t *tagged_metadata(const header *contents) {
    json_t *metadata = json_copy(contents->metadata);
    for (const tensor *t = contents->tensors; t < contents->tensors + contents->count; t++) {
        if (!needs_tag(t->type)) continue;
        char *key = new_text(TYPE_TAG "%s", t->name);
        json_object_set_new(metadata, key, json_string(lq_type_name(t->type)));
        free(key);
    }
    return metadata;
}

/* One entry at a time, since all of them would take Jansson a kilobyte each. The widest types go
 * first, so that every tensor is aligned for readers that map the file. */
static void print_header(FILE *text, header *contents) {
    print_entry(text, '{', METADATA, tagged_metadata(contents));
    json_int_t end = 0;
    for (int bits = 64; bits > 0; bits -= 2) {
        for (tensor *t = contents->tensors; t < contents->tensors + contents->count; t++) {
            if (t->dtype->bits != bits) continue;
            t->offset = end;
            print_entry(text, ',', t->name,
                        json_pack("{ss so s[II]}", "dtype", t->dtype->name, "shape",
                                  shape_json(t->rank, t->shape), "data_offsets", end,
                                  end + t->bytes));
            end += t->bytes;
        }
    }
    fputc('}', text);
    fprintf(text, "%*s", (int)(-ftell(text) & 7), ""); /* to a multiple of 8 bytes */
}

void header_write(const file *target, header *contents) {
    char *text;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    if (!stream) die("out of memory");
    print_header(stream, contents);
    if (ferror(stream) || fclose(stream)) die("out of memory");
    problem why;
    if (!check_json_limits(text, size, MAX_FILE_TENSORS, &why))
        die("%s: %s", target->path, why.message);

    int64_t length = (int64_t)size;
    file_write(target, &length, LENGTH_BYTES, 0);
    file_write(target, text, length, LENGTH_BYTES);
    free(text);
    for (size_t i = 0; i < contents->count; i++)
        contents->tensors[i].offset += LENGTH_BYTES + length;
}
