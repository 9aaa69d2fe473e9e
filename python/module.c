/* lanequant._native, which calls the operators by name. _native.pyi describes its functions. */
#include "arguments.h"
#include "attention.h"
#include "catalogue/catalogue.h"
#include "checkpoint.h"
#include "parallel.h"
#include "schemes.h"
#include "writing.h"

/* ---- Operators ----------------------------------------------------------------------------- */

static PyObject *run(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *name, *tensors, *attributes, *isa;
    int threads;
    op_call call;
    if (!PyArg_ParseTuple(args, "OOOiO", &name, &tensors, &attributes, &threads, &isa) ||
        !read_call(name, tensors, attributes, isa, &call) || !prepare_call(&call, threads))
        return NULL;

    lq_error error;
    PyThreadState *thread = PyEval_SaveThread();
    lq_status status = call.op->run(&call, &error);
    PyEval_RestoreThread(thread);
    return finish_call(&call, status, &error);
}

static PyObject *shapes(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *name, *tensors, *attributes, *isa;
    op_call call;
    if (!PyArg_ParseTuple(args, "OOOO", &name, &tensors, &attributes, &isa) ||
        !read_call(name, tensors, attributes, isa, &call))
        return NULL;
    if (!call.op->shape_outputs)
        return PyErr_Format(PyExc_ValueError, "the caller shapes the outputs of %S", name);
    lq_error error;
    if (call.op->shape_outputs(&call, &error)) return refusal(&error);
    PyObject *result = PyList_New(0);
    for (const op_parameter *output = call.op->outputs; result && output->name; output++) {
        const lq_tensor *tensor = op_tensor(&call, output);
        int rank = tensor->rank < LQ_MAX_RANK ? tensor->rank : LQ_MAX_RANK;
        append_new(&result,
                   Py_BuildValue("zN", lq_type_name(tensor->type), new_shape(rank, tensor->shape)));
    }
    return result;
}

/* The name that PyTorch's operator schemas have for a kind of parameter. */
static const char *kind_name(op_kind kind) {
    switch (kind) {
    case OP_TENSOR: return "Tensor";
    case OP_INT64:
    case OP_INT32: return "int";
    case OP_PAIR: return "int[]";
    case OP_REAL: return "float";
    case OP_BOOL: return "bool";
    case OP_TYPE:
    case OP_ROUND_MODE:
    case OP_DATA_FORMAT: break;
    }
    return "str";
}

static PyObject *new_parameters(const op_parameter *list) {
    PyObject *result = PyList_New(0);
    for (; result && list->name; list++)
        append_new(&result, Py_BuildValue("ss", list->name, kind_name(list->kind)));
    return result;
}

static PyObject *signatures(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyObject *result = PyList_New(0);
    const op_description *op;
    for (int i = 0; result && (op = op_at(i)); i++) {
        if (!op->shape_outputs || op->packer) continue;
        append_new(&result,
                   Py_BuildValue("sNNN", op->name, new_parameters(op->inputs),
                                 new_parameters(op->outputs), new_parameters(op->attributes)));
    }
    return result;
}

/* ---- The rest of the library --------------------------------------------------------------- */

static PyObject *amct_deq_scale(PyObject *Py_UNUSED(module), PyObject *args) {
    float scale;
    unsigned char shift;
    if (!PyArg_ParseTuple(args, "fb", &scale, &shift)) return NULL;
    return PyLong_FromUnsignedLongLong(lq_amct_deq_scale(scale, shift));
}

static PyObject *nv_tensor_scale(PyObject *Py_UNUSED(module), PyObject *args) {
    float amax;
    if (!PyArg_ParseTuple(args, "f", &amax)) return NULL;
    return PyFloat_FromDouble(lq_nv_tensor_scale(amax));
}

static PyObject *type_name(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
    return Py_BuildValue("z", lq_type_name(lq_type_from_name(name)));
}

static PyObject *type_block(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
    lq_type type = lq_type_from_name(name);
    return Py_BuildValue("ii", (int)lq_type_block_elements(type), (int)lq_type_block_bytes(type));
}

static PyObject *isas(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyObject *names = PyList_New(0);
    for (lq_isa isa = LQ_ISA_PORTABLE; names && lq_isa_name(isa); isa++)
        if (lq_isa_available(isa)) append_new(&names, PyUnicode_FromString(lq_isa_name(isa)));
    return names;
}

static PyObject *isa_in_use(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    lq_isa isa;
    lq_error error;
    if (lq_isa_in_use(NULL, &isa, &error)) return refusal(&error);
    return PyUnicode_FromString(lq_isa_name(isa));
}

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    return PyUnicode_FromString(lq_version());
}

static PyObject *share_threads(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *library_path;
    if (!PyArg_ParseTuple(args, "y", &library_path)) return NULL;
    parallel_share_with(library_path);
    Py_RETURN_NONE;
}

#define METHOD(name) {#name, name, METH_VARARGS, NULL}

static PyMethodDef methods[] = {
    METHOD(run),
    METHOD(attend),
    METHOD(shapes),
    METHOD(signatures),
    METHOD(amct_deq_scale),
    METHOD(nv_tensor_scale),
    METHOD(type_name),
    METHOD(type_block),
    METHOD(isas),
    METHOD(isa_in_use),
    METHOD(version),
    METHOD(share_threads),
    METHOD(open_checkpoint),
    METHOD(list_weights),
    METHOD(read_weight),
    METHOD(read_linear_operands),
    METHOD(read_flat_factors),
    METHOD(list_schemes),
    METHOD(scheme_block),
    METHOD(stored_tensor_scale),
    METHOD(encode_weight),
    METHOD(choose_layers),
    METHOD(write_folder),
    METHOD(begin_output),
    METHOD(end_output),
    {0},
};

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "lanequant._native",
                                 .m_methods = methods};
    return parallel_prepare() ? PyModuleDef_Init(&module) : PyErr_NoMemory();
}
