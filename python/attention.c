#include "attention.h"

enum { Q, K, V, K_SCALE, V_SCALE, CELLS, MASK, SINKS, Y, OPERANDS };

/* Points *found to the view, or sets it to NULL for an absent tensor. */
static bool read_strided(PyObject *strides, const lq_tensor *tensor, lq_strided *view,
                         const lq_strided **found) {
    *found = tensor->type == LQ_NO_TYPE ? NULL : view;
    *view = lq_strided_view(*tensor);
    if (!strides) return true;
    for (int axis = 0; axis < view->rank; axis++) {
        PyObject *stride = PyTuple_GetItem(strides, axis);
        if (!stride || !PyArg_Parse(stride, "L", &view->strides[axis])) return false;
    }
    return true;
}

PyObject *attend(PyObject *Py_UNUSED(module), PyObject *args) {
    static const char *const names[OPERANDS] = {"q",     "k",    "v",     "k_scale", "v_scale",
                                                "cells", "mask", "sinks", "y"};
    PyObject *name, *tensors, *attributes, *isa, *strides;
    int threads;
    op_call call;
    if (!PyArg_ParseTuple(args, "OOOiOO!", &name, &tensors, &attributes, &threads, &isa,
                          &PyDict_Type, &strides) ||
        !read_call(name, tensors, attributes, isa, &call))
        return NULL;
    const lq_tensor *dense[OPERANDS] = {&call.q,       &call.k,       &call.v,
                                        &call.k_scale, &call.v_scale, &call.cells,
                                        &call.mask,    &call.sinks,   &call.y};
    lq_strided views[OPERANDS];
    const lq_strided *found[OPERANDS];
    for (int i = 0; i < OPERANDS; i++)
        if (!read_strided(PyDict_GetItemString(strides, names[i]), dense[i], &views[i], &found[i]))
            return NULL;
    lq_attention_options options = call.attention;
    options.k_scale = found[K_SCALE];
    options.v_scale = found[V_SCALE];
    options.cells = found[CELLS];
    options.mask = found[MASK];
    options.sinks = found[SINKS];
    if (!prepare_call(&call, threads)) return NULL;

    lq_error error;
    PyThreadState *thread = PyEval_SaveThread();
    lq_status status = lq_attention(&call.context, found[Q], found[K], found[V], found[Y],
                                    call.workspace, &options, &error);
    PyEval_RestoreThread(thread);
    return finish_call(&call, status, &error);
}
