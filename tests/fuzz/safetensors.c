/* Fuzzes the reader of safetensors headers. Whatever it accepts must lie inside the file, and
 * must come back the same after being written out. */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "checkpoints/files/safetensors.h"

static void require(bool condition) {
    if (!condition) abort();
}

/* Empties the one file in memory. */
static file fresh_file(void) {
    static int descriptor = -1;
    if (descriptor < 0) descriptor = memfd_create("fuzz", 0);
    require(ftruncate(descriptor, 0) == 0);
    return (file){"fuzz", descriptor, 0};
}

static void resize(file *target, int64_t size) {
    require(ftruncate(target->descriptor, size) == 0);
    target->size = size;
}

static void put(const file *target, const void *data, size_t size, int64_t offset) {
    require(pwrite(target->descriptor, data, size, offset) == (ssize_t)size);
}

static int by_name(const void *left, const void *right) {
    return strcmp(((const tensor *)left)->name, ((const tensor *)right)->name);
}

static void check_round_trip(header *first) {
    file copy = fresh_file();
    problem why;
    size_t length;
    char *bytes = header_bytes(first, &length, &why);
    require(bytes);
    put(&copy, bytes, length, 0);
    free(bytes);
    int64_t size = (int64_t)length;
    for (size_t i = 0; i < first->count; i++) size += first->tensors[i].bytes;
    resize(&copy, size);

    header second;
    require(header_read(&copy, &second, &why));
    require(second.count == first->count && json_equal(second.metadata, first->metadata));
    qsort(first->tensors, first->count, sizeof(tensor), by_name);
    qsort(second.tensors, second.count, sizeof(tensor), by_name);
    for (size_t i = 0; i < first->count; i++) {
        const tensor *a = &first->tensors[i], *b = &second.tensors[i];
        require(by_name(a, b) == 0 && a->dtype == b->dtype && a->type == b->type);
        require(a->rank == b->rank && memcmp(a->shape, b->shape, sizeof a->shape) == 0);
        require(a->offset == b->offset);
    }
    header_free(&second);
}

static void check_file(const file *source) {
    header parsed;
    problem why = {0};
    if (header_read(source, &parsed, &why)) {
        for (const tensor *t = parsed.tensors; t < parsed.tensors + parsed.count; t++) {
            require(t->offset > 8 && t->bytes >= 0 && t->offset + t->bytes <= source->size);
            lq_tensor view = tensor_view(t, NULL);
            require(*format_shape(view.rank, view.shape).text == '[');
        }
        check_round_trip(&parsed);
    } else {
        require(*why.message);
    }
    header_free(&parsed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    file source = fresh_file();
    put(&source, data, size, 0);
    resize(&source, (int64_t)size);
    check_file(&source);

    /* Mutations rarely keep a length right, so also try the input as one byte that gives the data's
     * size, followed by the JSON. */
    if (size == 0) return 0;
    int64_t length = (int64_t)size - 1;
    source = fresh_file();
    put(&source, &length, 8, 0);
    put(&source, data + 1, length, 8);
    resize(&source, 8 + length + data[0]);
    check_file(&source);
    return 0;
}
