/* Converts between Python's objects and a call's parameters. A failure leaves an exception set. */
#ifndef LANEQUANT_PYTHON_ARGUMENTS_H
#define LANEQUANT_PYTHON_ARGUMENTS_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "catalogue/call.h"
#include "checkpoints/files/problem.h"

/* Reads (address, type, shape, row_stride, ...). */
bool read_tensor(PyObject *view, lq_tensor *tensor);

/* Fills in a call from an operator's name, a dict of tensors, a dict of attributes and the name of
 * a back end. None leaves a default. */
bool read_call(PyObject *name, PyObject *tensors, PyObject *attributes, PyObject *isa,
               op_call *call);

/* Gives a call its threads and its workspace. */
bool prepare_call(op_call *call, int threads);

/* Frees the workspace, and returns None or the refusal. */
PyObject *finish_call(op_call *call, lq_status status, const lq_error *error);

/* Raises ValueError, and returns NULL. */
PyObject *refusal(const lq_error *error);

/* A tuple of ints. */
PyObject *new_shape(int rank, const int64_t *shape);

/* Appends an item and gives up the reference to it. If that fails or the item is NULL, it frees the
 * list and sets it to NULL, so that later calls do nothing. */
void append_new(PyObject **list, PyObject *item);

/* Raises ValueError, or OSError if the system failed. Returns NULL. */
PyObject *raise_problem(const problem *why);

#endif
