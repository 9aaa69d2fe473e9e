/* The functions of lanequant._native that read checkpoints. _native.pyi describes them. */
#ifndef LANEQUANT_PYTHON_CHECKPOINT_H
#define LANEQUANT_PYTHON_CHECKPOINT_H

#include "arguments.h"

PyObject *open_checkpoint(PyObject *module, PyObject *args);
PyObject *list_weights(PyObject *module, PyObject *args);
PyObject *read_weight(PyObject *module, PyObject *args);
PyObject *read_linear_operands(PyObject *module, PyObject *args);
PyObject *read_flat_factors(PyObject *module, PyObject *args);

#endif
