#include "checkpoint.h"

#include "checkpoints/decoder.h"
#include "checkpoints/operands.h"
#include "checkpoints/weights.h"

#define CAPSULE_NAME "lanequant.checkpoint"

/* It never changes once it is open, so Python threads may read from it at the same time. */
typedef struct opened {
    checkpoint model;
    weights found;
} opened;

static void close_opened(opened *self) {
    weights_free(&self->found);
    checkpoint_close(&self->model);
    PyMem_RawFree(self);
}

static void close_capsule(PyObject *capsule) {
    close_opened(PyCapsule_GetPointer(capsule, CAPSULE_NAME));
}

/* Adds a list of bytes to a set of names. */
static bool add_names(json_t *names, PyObject *files) {
    for (Py_ssize_t i = 0; i < PyList_Size(files); i++) {
        const char *name;
        if (!PyArg_Parse(PyList_GetItem(files, i), "y", &name)) return false;
        if (!set_add(names, name)) return PyErr_NoMemory();
    }
    return true;
}

PyObject *open_checkpoint(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path;
    PyObject *files = NULL;
    if (!PyArg_ParseTuple(args, "y|O!", &path, &PyList_Type, &files)) return NULL;
    json_auto_t *names = json_object();
    if (files && !add_names(names, files)) return NULL;
    opened *self = PyMem_RawCalloc(1, sizeof *self);
    if (!self) return PyErr_NoMemory();
    problem why;
    PyThreadState *thread = PyEval_SaveThread();
    bool ok = (files ? checkpoint_open_shards(&self->model, path, names, &why)
                     : checkpoint_open(&self->model, path, &why)) &&
              weights_find(&self->model, NULL, &self->found, &why);
    PyEval_RestoreThread(thread);
    PyObject *capsule = ok ? PyCapsule_New(self, CAPSULE_NAME, close_capsule) : raise_problem(&why);
    if (!capsule) close_opened(self);
    return capsule;
}

static PyObject *describe_weight(const weight *w) {
    const encoding *coded = w->coded;
    const tensor *plain = w->data.tensor;
    if (!coded) return Py_BuildValue("s(N)", w->name, new_shape(plain->rank, plain->shape));
    lq_tensor view = weight_view(w);
    return Py_BuildValue("s(NszNN)", w->name, new_shape(view.rank, view.shape), weight_scheme(w),
                         why_no_operands(w), PyBool_FromLong(coded->transposed),
                         PyBool_FromLong(coded->left != NULL));
}

PyObject *list_weights(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule;
    if (!PyArg_ParseTuple(args, "O", &capsule)) return NULL;
    const opened *self = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    if (!self) return NULL;
    PyObject *result = PyList_New(0);
    for (size_t i = 0; result && i < self->found.count; i++)
        append_new(&result, describe_weight(&self->found.items[i]));
    return result;
}

static const weight *find_weight(PyObject *capsule, const char *name) {
    const opened *self = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    const weight *w = self ? weight_named(&self->found, name) : NULL;
    if (self && !w) PyErr_Format(PyExc_KeyError, "the checkpoint has no weight %s", name);
    return w;
}

/* Returns (bytearray, type, shape), and points *data to the bytes for the caller to fill. */
static PyObject *new_array(int64_t bytes, const char *type, int rank, const int64_t *shape,
                           void **data) {
    PyObject *memory = bytes < 0 ? PyErr_NoMemory() : PyByteArray_FromStringAndSize(NULL, bytes);
    if (!memory) return NULL;
    *data = PyByteArray_AS_STRING(memory);
    return Py_BuildValue("NsN", memory, type, new_shape(rank, shape));
}

/* Does the same for a view, and gives it the bytes. Returns None for an absent view. */
static PyObject *new_array_for(lq_tensor *view) {
    if (view->type == LQ_NO_TYPE) Py_RETURN_NONE;
    return new_array(lq_tensor_bytes(view), lq_type_name(view->type), view->rank, view->shape,
                     &view->data);
}

/* Gives back the result if it was filled, and drops it otherwise. */
static PyObject *if_filled(PyObject *result, bool ok, const problem *why) {
    if (ok) return result;
    Py_DECREF(result);
    return raise_problem(why);
}

/* Reads a tensor as it is, with safetensors' name for its type. Returns None for NULL. */
static PyObject *read_stored(const stored *source) {
    if (!source) Py_RETURN_NONE;
    const tensor *t = source->tensor;
    void *data;
    PyObject *result = new_array(t->bytes, t->dtype->name, t->rank, t->shape, &data);
    if (!result) return NULL;
    problem why;
    PyThreadState *thread = PyEval_SaveThread();
    bool ok = try_read(&source->shard->file, data, t->bytes, t->offset, &why);
    PyEval_RestoreThread(thread);
    return if_filled(result, ok, &why);
}

PyObject *read_weight(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule;
    const char *name, *type;
    if (!PyArg_ParseTuple(args, "Oss", &capsule, &name, &type)) return NULL;
    const weight *w = find_weight(capsule, name);
    if (!w) return NULL;
    if (!w->coded) return read_stored(&w->data);

    lq_tensor view = weight_view(w);
    view.type = lq_type_from_name(type);
    if (!is_float(view.type))
        return PyErr_Format(PyExc_ValueError, "dst_type is %s, not f32, f16 or bf16", type);
    PyObject *result = new_array_for(&view);
    if (!result) return NULL;
    problem why;
    PyThreadState *thread = PyEval_SaveThread();
    decoder *worker = decoder_new(NULL, 1);
    bool ok =
        worker ? decode_weight(worker, w, view.type, view.data, &why) : refuse_for_memory(&why);
    if (worker) decoder_free(worker);
    PyEval_RestoreThread(thread);
    return if_filled(result, ok, &why);
}

PyObject *read_linear_operands(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule;
    const char *name;
    if (!PyArg_ParseTuple(args, "Os", &capsule, &name)) return NULL;
    const weight *w = find_weight(capsule, name);
    if (!w) return NULL;
    const char *obstacle = why_no_operands(w);
    if (obstacle) return PyErr_Format(PyExc_ValueError, "%s has no operands: %s", name, obstacle);

    lq_weight found = operands_of(w, w->coded->matrices);
    lq_tensor *views[] = {&found.codes, &found.scale, &found.shift, &found.tensor_scale};
    PyObject *arrays = PyList_New(0);
    for (size_t i = 0; arrays && i < COUNT(views); i++)
        append_new(&arrays, new_array_for(views[i]));
    PyObject *result = Py_BuildValue("NLL", arrays, (long long)found.row_block_size,
                                     (long long)found.col_block_size);
    if (!result) return NULL;
    problem why;
    PyThreadState *thread = PyEval_SaveThread();
    bool ok = read_operands(w, 0, &found, &why);
    PyEval_RestoreThread(thread);
    return if_filled(result, ok, &why);
}

PyObject *read_flat_factors(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule;
    const char *name;
    if (!PyArg_ParseTuple(args, "Os", &capsule, &name)) return NULL;
    const weight *w = find_weight(capsule, name);
    if (!w) return NULL;
    const encoding *coded = w->coded;
    if (!coded || !coded->left)
        return PyErr_Format(PyExc_ValueError, "%s has no FlatQuant factors", name);
    const stored *parts[] = {coded->left, coded->right, coded->clip_ratio, coded->channel_scale};
    PyObject *arrays = PyList_New(0);
    for (size_t i = 0; arrays && i < COUNT(parts); i++) append_new(&arrays, read_stored(parts[i]));
    return arrays;
}
