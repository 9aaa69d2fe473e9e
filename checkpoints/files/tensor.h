/* A tensor as a safetensors file describes it. */
#ifndef LANEQUANT_TENSOR_H
#define LANEQUANT_TENSOR_H

#include "checkpoints/files/json.h"
#include "lanequant.h"

/* One of safetensors' types of elements. */
typedef struct dtype {
    const char *name; /* safetensors' own, such as "F8_E4M3" */
    int bits;
    lq_type type; /* LQ_NO_TYPE if the library has none */
} dtype;

typedef struct tensor {
    char *name;
    const dtype *dtype;
    lq_type type; /* the dtype's, or what a U8 tensor's bytes hold */
    int rank;     /* 0 for a scalar */
    int64_t shape[LQ_MAX_RANK];
    int64_t offset; /* of its data, from the start of the file */
    int64_t bytes;
} tensor;

/* NULL for an unknown name. */
const dtype *dtype_named(const char *name);
/* U8 for a type that safetensors lacks. */
const dtype *dtype_for(lq_type type);
/* Whether it is f32, f16 or bf16. */
bool is_float(lq_type type);
bool is_gguf(lq_type type);

/* The bytes that a dtype and shape take, or -1 if they overflow or leave part of a byte. */
int64_t tensor_size(const tensor *described);
/* The library's view, in which 4-bit elements count singly even if U8 holds them in pairs. */
lq_tensor tensor_view(const tensor *stored, const void *data);
/* The reverse. The result owns `name`, and has no offset yet. */
tensor tensor_from_view(char *name, const dtype *stored_as, const lq_tensor *view);

/* A new array. */
json_t *shape_json(int rank, const int64_t *shape);

typedef struct shape_text {
    char text[LQ_MAX_RANK * 21 + 3];
} shape_text;
/* "[576, 128]" */
shape_text format_shape(int rank, const int64_t *shape);

#endif
