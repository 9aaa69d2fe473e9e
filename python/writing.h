/* The functions of lanequant._native that plan and write models. _native.pyi describes them. */
#ifndef LANEQUANT_PYTHON_WRITING_H
#define LANEQUANT_PYTHON_WRITING_H

#include "arguments.h"

PyObject *begin_output(PyObject *module, PyObject *args);
PyObject *end_output(PyObject *module, PyObject *args);
PyObject *choose_layers(PyObject *module, PyObject *args);
PyObject *write_folder(PyObject *module, PyObject *args);

#endif
