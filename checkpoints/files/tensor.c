#include "checkpoints/files/tensor.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const dtype dtypes[] = {
    {"U8", 8, LQ_NO_TYPE},
    {"F32", 32, LQ_F32},
    {"F16", 16, LQ_F16},
    {"BF16", 16, LQ_BF16},
    {"F64", 64, LQ_F64},
    {"F8_E4M3", 8, LQ_E4M3},
    {"F8_E5M2", 8, LQ_E5M2},
    {"F8_E8M0", 8, LQ_E8M0},
    {"F4", 4, LQ_E2M1},
    {"I8", 8, LQ_INT8},
    {"I32", 32, LQ_INT32},
    {"I64", 64, LQ_INT64},
    {"U64", 64, LQ_UINT64},
    {"BOOL", 8, LQ_NO_TYPE},
    {"I16", 16, LQ_NO_TYPE},
    {"U16", 16, LQ_NO_TYPE},
    {"U32", 32, LQ_NO_TYPE},
    {"C64", 64, LQ_NO_TYPE},
    {"F6_E2M3", 6, LQ_NO_TYPE},
    {"F6_E3M2", 6, LQ_NO_TYPE},
    {"F8_E4M3FNUZ", 8, LQ_NO_TYPE},
    {"F8_E5M2FNUZ", 8, LQ_NO_TYPE},
};

const dtype *dtype_named(const char *name) {
    for (size_t i = 0; i < COUNT(dtypes); i++)
        if (strcmp(dtypes[i].name, name) == 0) return &dtypes[i];
    return NULL;
}

const dtype *dtype_for(lq_type type) {
    for (size_t i = 0; i < COUNT(dtypes); i++)
        if (dtypes[i].type == type) return &dtypes[i];
    return dtype_named("U8");
}

bool is_float(lq_type type) { return type == LQ_F32 || type == LQ_F16 || type == LQ_BF16; }

bool is_gguf(lq_type type) { return lq_type_block_elements(type) > 2; }

int64_t tensor_size(const tensor *described) {
    /* An empty tensor's other axes must not overflow either: callers multiply them freely. */
    int64_t bits = described->dtype->bits;
    bool empty = false;
    for (int axis = 0; axis < described->rank; axis++) {
        int64_t length = described->shape[axis];
        empty |= length == 0;
        if (length && __builtin_mul_overflow(bits, length, &bits)) return -1;
    }
    if (empty) return 0;
    return bits % 8 ? -1 : bits / 8;
}

/* Whether the last axis counts the bytes of several elements. */
static bool counts_bytes(const dtype *stored_as, lq_type type) {
    return stored_as->bits == 8 && lq_type_block_elements(type) > 1;
}

lq_tensor tensor_view(const tensor *stored, const void *data) {
    lq_tensor view = {.data = (void *)data, .type = stored->type, .rank = stored->rank};
    memcpy(view.shape, stored->shape, sizeof view.shape);
    if (view.rank && counts_bytes(stored->dtype, view.type)) {
        view.shape[view.rank - 1] /= lq_type_block_bytes(view.type);
        view.shape[view.rank - 1] *= lq_type_block_elements(view.type);
    }
    return view;
}

tensor tensor_from_view(char *name, const dtype *stored_as, const lq_tensor *view) {
    tensor stored = {.name = name, .dtype = stored_as, .type = view->type, .rank = view->rank};
    memcpy(stored.shape, view->shape, sizeof stored.shape);
    if (stored.rank && counts_bytes(stored_as, view->type)) {
        stored.shape[stored.rank - 1] /= lq_type_block_elements(view->type);
        stored.shape[stored.rank - 1] *= lq_type_block_bytes(view->type);
    }
    stored.bytes = tensor_size(&stored);
    return stored;
}

json_t *shape_json(int rank, const int64_t *shape) {
    json_t *lengths = json_array();
    for (int axis = 0; axis < rank; axis++)
        json_array_append_new(lengths, json_integer(shape[axis]));
    return lengths;
}

shape_text format_shape(int rank, const int64_t *shape) {
    shape_text result = {"["};
    size_t used = 1;
    for (int axis = 0; axis < rank; axis++)
        used += snprintf(result.text + used, sizeof result.text - used, "%s%" PRId64,
                         axis ? ", " : "", shape[axis]);
    result.text[used] = ']';
    return result;
}
