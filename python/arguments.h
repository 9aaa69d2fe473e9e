/* "O&" converters for PyArg_ParseTuple. Each returns 1, or 0 with an exception set. */
#ifndef LANEQUANT_PYTHON_ARGUMENTS_H
#define LANEQUANT_PYTHON_ARGUMENTS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "lanequant.h"

/* (threads, isa) to an lq_context. */
int to_context(PyObject *object, void *context);

/* (address, type, shape, row_stride, owner) to an lq_tensor; None gives one without a type. */
int to_tensor(PyObject *object, void *tensor);

/* Names to lq_type, lq_round_mode (None is the default) and lq_data_format. */
int to_type(PyObject *object, void *type);
int to_round_mode(PyObject *object, void *mode);
int to_data_format(PyObject *object, void *format);

/* Any object's truth to a bool, which is narrower than the int that "p" writes. */
int to_bool(PyObject *object, void *value);

/* NULL for a tensor that was None. */
static inline const lq_tensor *optional(const lq_tensor *tensor) {
    return tensor->type == LQ_NO_TYPE ? NULL : tensor;
}

#endif
