/* One call of an operator: its tensors from a file, its attributes from the command line. */
#ifndef LANEQUANT_CALL_H
#define LANEQUANT_CALL_H

#include "io/safetensors.h"

enum { MAX_INPUTS = 5, MAX_OUTPUTS = 2 };

typedef struct call {
    lq_context context;
    lq_error error;
    char **attributes; /* NAME=VALUE */
    int attribute_count;
    header in;
    lq_tensor inputs[MAX_INPUTS]; /* one for each tensor of `in` */
    header out;
    lq_tensor outputs[MAX_OUTPUTS];
    lq_buffer workspace;
} call;

typedef struct operation {
    const char *name;
    const char *tensors;    /* separated by spaces; a `?` after a name makes it optional */
    const char *attributes; /* likewise */
    lq_status (*run)(call *c);
} operation;

/* Ends with an entry that has no name. */
extern const operation operations[];

/* NULL for an optional one that is absent. */
const lq_tensor *input(const call *c, const char *name);
const char *attribute(const call *c, const char *name);

/* These die of a malformed value, and return the fallback when there is none. */
int64_t integer_attribute(const call *c, const char *name, int64_t fallback);
int32_t int32_attribute(const call *c, const char *name, int32_t fallback);
float real_attribute(const call *c, const char *name, float fallback);
bool bool_attribute(const call *c, const char *name, bool fallback);
lq_type type_attribute(const call *c, const char *name, lq_type fallback);
/* The value's position among the choices, or -1. */
int choice_attribute(const call *c, const char *name, const char *const *choices, size_t count);
void pair_attribute(const call *c, const char *name, int64_t pair[2]);

/* Allocates an output with the shape of `like`. */
const lq_tensor *output(call *c, const char *name, lq_type type, const lq_tensor *like);
lq_buffer workspace(call *c, size_t size);

#endif
