#include "schemes.h"

#include "checkpoints/write/encode.h"
#include "parallel.h"

int to_scheme(PyObject *name, void *result) {
    const char *text = PyUnicode_Check(name) ? PyUnicode_AsUTF8(name) : "";
    const scheme *found = *(const scheme **)result = text ? scheme_named(text) : NULL;
    if (text && !found) PyErr_Format(PyExc_ValueError, "scheme is %R, not " SCHEME_NAMES, name);
    return found != NULL;
}

int to_block(PyObject *pair, void *result) {
    block *size = result;
    if (!PyArg_Parse(pair, "(LL)", &size->rows, &size->cols)) return false;
    if (least(size->rows, size->cols) < 0) PyErr_Format(PyExc_ValueError, "block is %R", pair);
    return !PyErr_Occurred();
}

PyObject *list_schemes(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyObject *result = PyList_New(0);
    for (const scheme *s = schemes; result && s->name; s++)
        append_new(&result, Py_BuildValue("s(sN)", s->name, lq_type_name(s->codes),
                                          PyBool_FromLong(is_four_bit(s))));
    return result;
}

PyObject *scheme_block(PyObject *Py_UNUSED(module), PyObject *args) {
    const scheme *s;
    const char *text;
    if (!PyArg_ParseTuple(args, "O&z", to_scheme, &s, &text)) return NULL;
    block size = s->block;
    problem why;
    if (text && !parse_scheme_block(s, text, &size, &why))
        return PyErr_Format(PyExc_ValueError, "block_size %s", why.message);
    return new_shape(2, (int64_t[]){size.rows, size.cols});
}

PyObject *stored_tensor_scale(PyObject *Py_UNUSED(module), PyObject *args) {
    float amax;
    if (!PyArg_ParseTuple(args, "f", &amax)) return NULL;
    return PyFloat_FromDouble(tensor_scale_for(amax));
}

/* Gives a view its memory, and adds the Python view that owns that to the list. */
static void allocate_part(PyObject **views, PyObject *allocate, lq_tensor *part) {
    if (!*views || part->type == LQ_NO_TYPE) return;
    PyObject *view = PyObject_CallFunction(allocate, "sN", lq_type_name(part->type),
                                           new_shape(part->rank, part->shape));
    if (view && !read_tensor(view, part)) Py_CLEAR(view);
    append_new(views, view);
}

PyObject *encode_weight(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context = LQ_CONTEXT_DEFAULTS;
    context.parallel_for = parallel_for;
    context.pool = &context;
    encoder how = {.context = &context};
    block size;
    PyObject *values, *vector, *allocate;
    float amax;
    int search;
    lq_tensor x = {0}, importance = {0};
    if (!PyArg_ParseTuple(args, "O&O&OOfpiO", to_scheme, &how.scheme, to_block, &size, &values,
                          &vector, &amax, &search, &context.threads, &allocate) ||
        !read_tensor(values, &x) || (vector != Py_None && !read_tensor(vector, &importance)))
        return NULL;
    if (x.rank != 2 || !is_float(x.type))
        return PyErr_Format(PyExc_ValueError, "x is not a matrix of f32, f16 or bf16");
    how.search = search;
    how.importance = vector != Py_None ? &importance : NULL;

    lq_weight w = weight_for(how.scheme, size, &x, x.type);
    PyObject *views = PyList_New(0);
    allocate_part(&views, allocate, &w.codes);
    allocate_part(&views, allocate, &w.scale);
    allocate_part(&views, allocate, &w.tensor_scale);
    if (!views) return NULL;
    if (w.tensor_scale.data) *(float *)w.tensor_scale.data = tensor_scale_for(amax);

    problem why;
    PyThreadState *thread = PyEval_SaveThread();
    how.spare = try_allocate(w.scale.shape[0] * w.scale.shape[1], sizeof(float), &why);
    bool encoded = how.spare && encode(&how, &x, &w, &why);
    free(how.spare);
    PyEval_RestoreThread(thread);
    if (encoded) return views;
    Py_DECREF(views);
    return raise_problem(&why);
}
