#include "arguments.h"

#include "catalogue/catalogue.h"
#include "checkpoints/files/printable.h"
#include "parallel.h"

static bool read_integer(PyObject *object, int64_t *value) {
    *value = PyLong_AsLongLong(object);
    return *value != -1 || !PyErr_Occurred();
}

/* PyArg_ParseTuple would take several times as long, which a small layer notices. */
bool read_tensor(PyObject *view, lq_tensor *tensor) {
    if (!PyTuple_Check(view) || PyTuple_GET_SIZE(view) < 4 ||
        !PyTuple_Check(PyTuple_GET_ITEM(view, 2))) {
        PyErr_SetString(PyExc_TypeError, "a tensor is (address, type, shape, row_stride)");
        return false;
    }
    PyObject *shape = PyTuple_GET_ITEM(view, 2);
    const char *type = PyUnicode_AsUTF8(PyTuple_GET_ITEM(view, 1));
    if (!type) return false;
    tensor->type = lq_type_from_name(type);
    if (tensor->type == LQ_NO_TYPE) {
        PyErr_Format(PyExc_ValueError, "'%s' names no type", type);
        return false;
    }
    tensor->data = PyLong_AsVoidPtr(PyTuple_GET_ITEM(view, 0));
    if (!tensor->data && PyErr_Occurred()) return false;
    /* A rank that is too large is passed on, for the library to refuse by the argument's name. */
    tensor->rank = (int32_t)PyTuple_GET_SIZE(shape);
    for (int axis = 0; axis < tensor->rank && axis < LQ_MAX_RANK; axis++)
        if (!read_integer(PyTuple_GET_ITEM(shape, axis), &tensor->shape[axis])) return false;
    return read_integer(PyTuple_GET_ITEM(view, 3), &tensor->row_stride);
}

/* Reads an attribute that goes by name, such as "e4m3" or "rint". */
static bool read_name(PyObject *object, op_call *call, const op_parameter *attribute) {
    const char *text = "";
    if (PyUnicode_Check(object) && !PyArg_Parse(object, "s", &text)) return false;
    const char *wanted = op_parse_attribute(call, attribute, text);
    if (wanted) PyErr_Format(PyExc_ValueError, "%s is %R, not %s", attribute->name, object, wanted);
    return !wanted;
}

static bool read_parameter(PyObject *object, op_call *call, const op_parameter *parameter) {
    void *field = op_field(call, parameter);
    switch (parameter->kind) {
    case OP_TENSOR: return read_tensor(object, field);
    case OP_INT64: return read_integer(object, field);
    case OP_INT32: return PyArg_Parse(object, "i", field);
    case OP_PAIR: return PyArg_Parse(object, "(LL)", field, (int64_t *)field + 1);
    case OP_REAL: return PyArg_Parse(object, "f", field);
    case OP_BOOL: {
        int truth = PyObject_IsTrue(object);
        *(bool *)field = truth > 0;
        return truth >= 0;
    }
    case OP_TYPE:
    case OP_ROUND_MODE:
    case OP_DATA_FORMAT: break;
    }
    return read_name(object, call, parameter);
}

/* Each key names a parameter in one of the two lists. */
static bool read_parameters(PyObject *dict, op_call *call, const op_parameter *first_list,
                            const op_parameter *second_list) {
    if (!PyDict_Check(dict)) {
        PyErr_SetString(PyExc_TypeError, "tensors and attributes come in dicts");
        return false;
    }
    PyObject *key, *value;
    for (Py_ssize_t position = 0; PyDict_Next(dict, &position, &key, &value);) {
        const char *name = PyUnicode_AsUTF8(key);
        if (!name) return false;
        const op_parameter *parameter = op_find(first_list, name);
        if (!parameter && second_list) parameter = op_find(second_list, name);
        if (!parameter) {
            PyErr_Format(PyExc_TypeError, "%s takes no %s", call->op->name, name);
            return false;
        }
        if (value != Py_None && !read_parameter(value, call, parameter)) return false;
    }
    return true;
}

static bool has_required_inputs(op_call *call) {
    for (const op_parameter *input = call->op->inputs; input->name; input++) {
        if (!input->required || op_tensor(call, input)->type != LQ_NO_TYPE) continue;
        PyErr_Format(PyExc_TypeError, "%s must not be None", input->name);
        return false;
    }
    return true;
}

bool read_call(PyObject *name, PyObject *tensors, PyObject *attributes, PyObject *isa,
               op_call *call) {
    const char *op_name = PyUnicode_AsUTF8(name);
    if (!op_name) return false;
    const op_description *op = op_named(op_name);
    if (!op || op->packer) {
        PyErr_Format(PyExc_ValueError, "%R names no operator", name);
        return false;
    }
    *call = op_new_call(op);
    const char *isa_name = PyUnicode_Check(isa) ? PyUnicode_AsUTF8(isa) : "";
    if (!isa_name) return false;
    if (!lq_isa_from_name(isa_name, &call->context.isa)) {
        PyErr_Format(PyExc_ValueError, "isa is %R, which names no back end", isa);
        return false;
    }
    return read_parameters(tensors, call, op->inputs, op->outputs) && has_required_inputs(call) &&
           read_parameters(attributes, call, op->attributes, NULL);
}

bool prepare_call(op_call *call, int threads) {
    call->context.threads = threads;
    call->context.parallel_for = parallel_for;
    call->context.pool = &call->context;
    call->workspace.size = call->op->workspace_size ? call->op->workspace_size(call) : 0;
    if (!call->workspace.size) return true;
    call->workspace.data = PyMem_RawMalloc(call->workspace.size);
    if (!call->workspace.data) PyErr_NoMemory();
    return call->workspace.data;
}

PyObject *finish_call(op_call *call, lq_status status, const lq_error *error) {
    PyMem_RawFree(call->workspace.data);
    return status ? refusal(error) : Py_NewRef(Py_None);
}

PyObject *refusal(const lq_error *error) {
    PyErr_SetString(PyExc_ValueError, error->message);
    return NULL;
}

PyObject *new_shape(int rank, const int64_t *shape) {
    PyObject *result = PyTuple_New(rank);
    for (int axis = 0; result && axis < rank; axis++) {
        PyObject *length = PyLong_FromLongLong(shape[axis]);
        if (length)
            PyTuple_SET_ITEM(result, axis, length);
        else
            Py_CLEAR(result);
    }
    return result;
}

void append_new(PyObject **list, PyObject *item) {
    if (*list && (!item || PyList_Append(*list, item) < 0)) Py_CLEAR(*list);
    Py_XDECREF(item);
}

PyObject *raise_problem(const problem *why) {
    if (why->error_number == ENOMEM) return PyErr_NoMemory();
    char shown[4 * sizeof why->message];
    make_printable(why->message, shown);
    PyObject *text = PyUnicode_FromString(shown);
    if (!text) return NULL;
    /* OSError picks its subclass, such as FileNotFoundError, by the number. */
    PyObject *error = why->error_number
                          ? PyObject_CallFunction(PyExc_OSError, "iN", why->error_number, text)
                          : PyObject_CallFunction(PyExc_ValueError, "N", text);
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}
