/* The functions of lanequant._native that know the schemes. _native.pyi describes them. */
#ifndef LANEQUANT_PYTHON_SCHEMES_H
#define LANEQUANT_PYTHON_SCHEMES_H

#include "arguments.h"

PyObject *list_schemes(PyObject *module, PyObject *args);
PyObject *scheme_block(PyObject *module, PyObject *args);
PyObject *stored_tensor_scale(PyObject *module, PyObject *args);
PyObject *encode_weight(PyObject *module, PyObject *args);

/* For PyArg_ParseTuple's "O&": gives a `const scheme *` for a name, and a `block` for a pair. */
int to_scheme(PyObject *name, void *result);
int to_block(PyObject *pair, void *result);

#endif
