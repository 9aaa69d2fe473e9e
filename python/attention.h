/* lq_attention with a stride for each axis, so that a cache in any order is read where it lies. */
#ifndef LANEQUANT_PYTHON_ATTENTION_H
#define LANEQUANT_PYTHON_ATTENTION_H

#include "arguments.h"

PyObject *attend(PyObject *module, PyObject *args);

#endif
