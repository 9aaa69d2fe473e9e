#include "checkpoints/files/safetensors.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoints/files/text.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "files are little-endian, and their bytes go to the library as they are"
#endif

#define METADATA "__metadata__"
enum { LENGTH_BYTES = 8 };

/* Safetensors lacks hif8, int4 and GGUF's types. Such a tensor is stored as U8, with a tag: an entry
 * of the metadata whose key is this prefix and the tensor's name, and whose value is the type. */
#define TYPE_TAG "lanequant.dtype."

static bool needs_tag(lq_type type) { return type == LQ_HIF8 || type == LQ_INT4 || is_gguf(type); }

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

static bool keep_metadata(header *result, json_t *metadata, problem *why) {
    if (result->metadata) return refuse(why, METADATA " is a duplicate");
    if (!json_is_object(metadata) && !json_is_null(metadata))
        return refuse(why, METADATA " is not an object");
    result->metadata = json_is_null(metadata) ? json_object() : json_incref(metadata);
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value) {
        if (!json_is_string(value)) return refuse(why, METADATA " entry %s is not a string", key);
    }
    const char *version = json_string_value(json_object_get(metadata, VERSION_KEY));
    return !version || same_text(version, FORMAT_VERSION) ||
           is_listed(version, DESCRIBING_VERSIONS) ||
           refuse(why,
                  VERSION_KEY " is %s, and this lanequant reads only up to " LATEST_FORMAT_VERSION
                              ": the file needs a newer one",
                  version);
}

typedef struct parsing {
    header *result;
    size_t room; /* the length of result->tensors */
} parsing;

static bool keep_tensor(const parsing *p, const char *name, const json_t *entry, problem *why) {
    if (p->result->count == MAX_TENSORS)
        return refuse(why, "its tensors are over the limit of %d", MAX_TENSORS);
    if (p->result->count == p->room) return refuse(why, "the file changed while it was being read");
    tensor *next = &p->result->tensors[p->result->count++];
    next->name = strdup(name);
    return next->name ? read_entry(entry, next, why) : refuse_for_memory(why);
}

static bool read_member(void *state, const char *key, json_cursor *cursor, problem *why) {
    const parsing *p = state;
    json_t *value = json_take_value(cursor, why);
    bool valid = value && (same_text(key, METADATA) ? keep_metadata(p->result, value, why)
                                                    : keep_tensor(p, key, value, why));
    json_decref(value);
    return valid;
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const tensor *)left)->name, ((const tensor *)right)->name);
}

static bool check_names(header *result, problem *why) {
    qsort(result->tensors, result->count, sizeof(tensor), by_name);
    for (size_t i = 1; i < result->count; i++)
        if (by_name(&result->tensors[i - 1], &result->tensors[i]) == 0)
            return refuse(why, "tensor %s is a duplicate", result->tensors[i].name);
    return true;
}

/* The tensor whose name follows the prefix in a key of the metadata, or NULL. The tensors are
 * sorted by name. */
static tensor *named_by(const header *result, const char *key, const char *prefix) {
    if (!starts_with(key, prefix)) return NULL;
    return bsearch(&(tensor){.name = (char *)key + strlen(prefix)}, result->tensors, result->count,
                   sizeof(tensor), by_name);
}

static bool drop_extra_axes(header *result, problem *why) {
    if (!same_text(json_text(result->metadata, VERSION_KEY), LATEST_FORMAT_VERSION)) return true;
    const char *key;
    json_t *unused;
    json_object_foreach(result->metadata, key, unused) {
        tensor *codes = named_by(result, key, starts_with(key, FLAT_KEY) ? FLAT_KEY : WEIGHT_KEY);
        if (!codes) continue;
        if (!codes->rank || codes->shape[codes->rank - 1] != 1)
            return refuse(why, "%s has shape %s, but in format version 3 its last axis is 1",
                          codes->name, format_shape(codes->rank, codes->shape).text);
        codes->shape[--codes->rank] = 0;
    }
    return true;
}

/* Moves each tag from the metadata into its tensor's type. */
static bool take_tags(header *result, problem *why) {
    if (!result->metadata && !(result->metadata = json_object())) return refuse_for_memory(why);
    const char *key;
    json_t *tag;
    void *next;
    json_object_foreach_safe(result->metadata, next, key, tag) {
        tensor *tagged = named_by(result, key, TYPE_TAG);
        if (!tagged) continue;
        tagged->type = lq_type_from_name(json_string_value(tag));
        if (!needs_tag(tagged->type) || tagged->dtype != dtype_named("U8"))
            return refuse(why,
                          "%s is %s, but only U8 tensors take a tag: hif8, int4 or a GGUF type",
                          key, json_string_value(tag));
        int block = lq_type_block_bytes(tagged->type);
        if (block > 1 && (!tagged->rank || tagged->shape[tagged->rank - 1] % block))
            return refuse(why, "%s has shape %s, but a row of %s is blocks of %d bytes",
                          tagged->name, format_shape(tagged->rank, tagged->shape).text,
                          lq_type_name(tagged->type), block);
        json_object_del(result->metadata, key);
    }
    return true;
}

static int by_position(const void *left, const void *right) {
    const tensor *a = left, *b = right;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    if (a->bytes != b->bytes) return a->bytes < b->bytes ? -1 : 1;
    return by_name(a, b);
}

/* The tensors must cover the file from `start` to its end exactly. */
static bool locate_data(header *result, int64_t start, int64_t file_size, problem *why) {
    qsort(result->tensors, result->count, sizeof(tensor), by_position);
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

static bool read_length(const file *source, int64_t *length, problem *why) {
    if (!check_not_lfs_pointer(source, why)) return false;
    if (source->size <= LENGTH_BYTES)
        return refuse(why, "the file is truncated: it has only %" PRId64 " bytes", source->size);
    char start[LENGTH_BYTES + 1];
    if (!try_read(source, start, sizeof start, 0, why)) return false;
    memcpy(length, start, LENGTH_BYTES);
    if (!start[LENGTH_BYTES] || !strchr("{ \t\r\n", start[LENGTH_BYTES]))
        return refuse(why, "this is not a safetensors file: it has no JSON header");
    if (*length < 0 || *length > MAX_JSON_BYTES)
        return refuse(why, "the header's size, %" PRIu64 " bytes, is over the limit of %d MiB",
                      (uint64_t)*length, MAX_JSON_BYTES >> 20);
    return *length <= source->size - LENGTH_BYTES ||
           refuse(why, "the file is truncated: it ends inside its header");
}

static bool survey(const file *source, int64_t *length, size_t *members, problem *why) {
    json_census seen = {.is_header = true};
    bool valid = read_length(source, length, why) &&
                 json_check_file(&seen, source, *length, LENGTH_BYTES, why);
    *members = (size_t)seen.commas[1] + 1;
    return valid;
}

bool header_survey(const file *source, size_t *members, problem *why) {
    int64_t length;
    return survey(source, &length, members, why);
}

bool header_read(const file *source, header *result, problem *why) {
    *result = (header){0};
    parsing p = {result, 0};
    int64_t length;
    if (!survey(source, &length, &p.room, why)) return false;
    result->tensors = try_allocate(p.room, sizeof(tensor), why);
    char *text = try_allocate(length, 1, why);
    bool valid = result->tensors && text && try_read(source, text, length, LENGTH_BYTES, why) &&
                 json_visit_object(text, length, read_member, &p, why);
    free(text);
    return valid && check_names(result, why) && drop_extra_axes(result, why) &&
           take_tags(result, why) && locate_data(result, LENGTH_BYTES + length, source->size, why);
}

void header_free(header *contents) {
    for (size_t i = 0; i < contents->count; i++) free(contents->tensors[i].name);
    free(contents->tensors);
    json_decref(contents->metadata);
}

/* ---- Writing ------------------------------------------------------------------------------- */

/* The functions that print return false if memory runs out. */
static bool print_entry(FILE *text, char before, const char *name, json_t *value) {
    json_t *entry = json_pack("{so}", name, value);
    fputc(before, text);
    bool printed = json_dumpf(entry, text, JSON_COMPACT | JSON_EMBED) == 0;
    json_decref(entry);
    return printed;
}

static bool print_metadata(FILE *text, const header *contents) {
    json_t *metadata = json_copy(contents->metadata);
    bool tagged = true;
    for (size_t i = 0; tagged && i < contents->count; i++) {
        const tensor *t = &contents->tensors[i];
        if (!needs_tag(t->type)) continue;
        json_t *key = json_sprintf(TYPE_TAG "%s", t->name);
        tagged = json_object_set_new(metadata, json_string_value(key),
                                     json_string(lq_type_name(t->type))) == 0;
        json_decref(key);
    }
    return print_entry(text, '{', METADATA, metadata) && tagged;
}

/* The widest types go first, so that every tensor is aligned for readers that map the file. The
 * offsets are left relative to the start of the data. */
static bool print_header(FILE *text, header *contents) {
    fprintf(text, "%*s", LENGTH_BYTES, "");
    if (!print_metadata(text, contents)) return false;
    json_int_t end = 0;
    for (int bits = 64; bits > 0; bits -= 2) {
        for (tensor *t = contents->tensors; t < contents->tensors + contents->count; t++) {
            if (t->dtype->bits != bits) continue;
            t->offset = end;
            end += t->bytes;
            json_t *entry = json_pack("{ss so s[II]}", "dtype", t->dtype->name, "shape",
                                      shape_json(t->rank, t->shape), "data_offsets",
                                      (json_int_t)t->offset, end);
            if (!print_entry(text, ',', t->name, entry)) return false;
        }
    }
    fputc('}', text);
    fprintf(text, "%*s", (int)(-ftell(text) & 7), ""); /* to a multiple of 8 bytes */
    return !ferror(text);
}

char *header_bytes(header *contents, size_t *size, problem *why) {
    char *bytes = NULL;
    FILE *stream = open_memstream(&bytes, size);
    bool printed = stream && print_header(stream, contents);
    if (!stream || fclose(stream) || !printed || !bytes) {
        refuse_for_memory(why);
    } else if (json_check_text(&(json_census){.is_header = true}, bytes + LENGTH_BYTES,
                               *size - LENGTH_BYTES, why)) {
        int64_t length = (int64_t)*size - LENGTH_BYTES;
        memcpy(bytes, &length, LENGTH_BYTES);
        for (size_t i = 0; i < contents->count; i++) contents->tensors[i].offset += (int64_t)*size;
        return bytes;
    }
    free(bytes);
    return NULL;
}
