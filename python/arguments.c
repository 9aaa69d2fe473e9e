#include "arguments.h"

#include "team.h"

static bool equals(PyObject *object, const char *name) {
    return PyUnicode_Check(object) && PyUnicode_CompareWithASCIIString(object, name) == 0;
}

static int refuse(const char *format, PyObject *object) {
    PyErr_Format(PyExc_ValueError, format, object);
    return 0;
}

int to_context(PyObject *object, void *context) {
    lq_context *result = context;
    *result = (lq_context)LQ_CONTEXT_DEFAULTS;
    const char *isa;
    if (!PyArg_ParseTuple(object, "is;isa must be a string", &result->threads, &isa)) return 0;
    if (!lq_isa_from_name(isa, &result->isa))
        return refuse("isa is %R, which names no back end", PyTuple_GetItem(object, 1));
    if (result->threads > 1) {
        result->parallel_for = team_parallel_for;
        result->pool = result;
    }
    return 1;
}

int to_tensor(PyObject *object, void *tensor) {
    lq_tensor *result = tensor;
    *result = (lq_tensor){0};
    if (object == Py_None) return 1;

    PyObject *address, *shape, *owner;
    if (!PyArg_ParseTuple(object, "OO&O!LO", &address, to_type, &result->type, &PyTuple_Type,
                          &shape, &result->row_stride, &owner))
        return 0;
    result->data = PyLong_AsVoidPtr(address);
    /* A rank that is too large is passed on, for the library to refuse by the argument's name. */
    result->rank = (int32_t)PyTuple_Size(shape);
    for (int axis = 0; axis < result->rank && axis < LQ_MAX_RANK; axis++)
        result->shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
    return !PyErr_Occurred();
}

int to_type(PyObject *object, void *type) {
    const char *name;
    if (!PyArg_Parse(object, "s", &name)) return 0;
    *(lq_type *)type = lq_type_from_name(name);
    return *(lq_type *)type != LQ_NO_TYPE ? 1 : refuse("%R names no type", object);
}

int to_round_mode(PyObject *object, void *mode) {
    lq_round_mode *result = mode;
    if (object == Py_None)
        *result = LQ_ROUND_DEFAULT;
    else if (equals(object, "rint"))
        *result = LQ_ROUND_RINT;
    else if (equals(object, "round"))
        *result = LQ_ROUND_ROUND;
    else if (equals(object, "hybrid"))
        *result = LQ_ROUND_HYBRID;
    else
        return refuse("round_mode is %R, but must be 'rint', 'round' or 'hybrid'", object);
    return 1;
}

int to_data_format(PyObject *object, void *format) {
    lq_data_format *result = format;
    if (equals(object, "NHWC"))
        *result = LQ_NHWC;
    else if (equals(object, "NCHW"))
        *result = LQ_NCHW;
    else
        return refuse("data_format is %R, but must be 'NHWC' or 'NCHW'", object);
    return 1;
}

int to_bool(PyObject *object, void *value) {
    int truth = PyObject_IsTrue(object);
    *(bool *)value = truth > 0;
    return truth >= 0;
}
