#include "writing.h"

#include "checkpoints/output/commit.h"
#include "checkpoints/output/extras.h"
#include "checkpoints/write/choose.h"
#include "checkpoints/write/experts.h"
#include "checkpoints/write/names.h"
#include "checkpoints/write/shards.h"
#include "schemes.h"

#define CAPSULE_NAME "lanequant.output"

/* ---- Outputs ------------------------------------------------------------------------------- */

static void free_output(output *out) {
    output_close(out);
    PyMem_RawFree(out);
}

static void free_capsule(PyObject *capsule) {
    free_output(PyCapsule_GetPointer(capsule, CAPSULE_NAME));
}

PyObject *begin_output(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *path, *source;
    int force, is_gguf;
    if (!PyArg_ParseTuple(args, "yypp", &path, &source, &force, &is_gguf)) return NULL;
    output *out = PyMem_RawCalloc(1, sizeof *out);
    if (!out) return PyErr_NoMemory();
    problem why;
    bool begun = is_gguf ? output_prepare_gguf(out, path, source, force, &why)
                         : output_prepare(out, path, *source ? source : NULL, force, &why);
    begun = begun && output_begin(out, &why);
    PyObject *capsule =
        begun ? PyCapsule_New(out, CAPSULE_NAME, free_capsule) : raise_problem(&why);
    if (capsule) return Py_BuildValue("Ny", capsule, out->draft.text);
    free_output(out);
    return NULL;
}

PyObject *end_output(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *capsule;
    int commit;
    if (!PyArg_ParseTuple(args, "Op", &capsule, &commit)) return NULL;
    output *out = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    if (!out) return NULL;
    problem why;
    PyThreadState *thread = PyEval_SaveThread();
    bool ended = !commit || output_commit(out, &why);
    output_close(out);
    PyEval_RestoreThread(thread);
    return ended ? Py_NewRef(Py_None) : raise_problem(&why);
}

/* ---- A model that is in Python's memory ---------------------------------------------------- */

/* A checkpoint without files, and its plan. */
typedef struct described {
    PyObject *items; /* a list of _Stored, which owns the names */
    checkpoint model;
    weights all;
    tensor *tensors;
    request asked;
    block size;
    plan p;
} described;

static bool describe_tensor(described *d, size_t index) {
    tensor *t = &d->tensors[index];
    const char *type;
    PyObject *shape, *unused;
    unsigned number;
    if (!PyArg_ParseTuple(PyList_GET_ITEM(d->items, index), "ssO!IO", &t->name, &type,
                          &PyTuple_Type, &shape, &number, &unused))
        return false;
    t->dtype = dtype_named(type);
    t->rank = (int)PyTuple_GET_SIZE(shape);
    if (!t->dtype || t->rank > LQ_MAX_RANK || number >= d->model.shard_count) {
        PyErr_Format(PyExc_ValueError, "%s is %s %R, which no file holds", t->name, type, shape);
        return false;
    }
    for (int axis = 0; axis < t->rank; axis++)
        if (!PyArg_Parse(PyTuple_GET_ITEM(shape, axis), "L", &t->shape[axis])) return false;
    t->type = t->dtype->type;
    t->bytes = tensor_size(t);
    d->all.items[index] = (weight){t->name, {t, &d->model.shards[number]}, NULL};
    return true;
}

static bool name_shards(checkpoint *model, size_t count, problem *why) {
    if (!(model->shards = try_allocate(count, sizeof(shard), why))) return false;
    for (size_t i = 1; i <= count; i++) {
        short_text part = text_of("-%05zu-of-%05zu", i, count);
        char *name = try_text(why, "model%s.safetensors", count > 1 ? part.text : "");
        if (!(model->shards[model->shard_count++].name = name)) return false;
    }
    if (count == 1) return true;
    model->index = json_object();
    model->index_name = try_text(why, "model.safetensors.index.json");
    return (model->index && model->index_name) || refuse_for_memory(why);
}

/* Makes the plan's entries. `source` is the folder with the model's config, or "". */
static bool describe(described *d, const char *source, size_t shards) {
    d->model.is_folder = true;
    d->all.count = PyList_GET_SIZE(d->items);
    d->asked.in_memory = !*source;
    problem why;
    bool valid = (d->tensors = try_allocate(d->all.count, sizeof(tensor), &why)) &&
                 (d->all.items = try_allocate(d->all.count, sizeof(weight), &why)) &&
                 name_shards(&d->model, shards, &why);
    for (size_t i = 0; valid && i < d->all.count; i++)
        if (!describe_tensor(d, i)) return false;
    if (valid && *source)
        valid = load_if_present(source, CONFIG_NAME, &d->model.config, &why) &&
                (d->model.config || refuse(&why, "%s has no " CONFIG_NAME, source));
    return (valid && plan_start(&d->p, &d->asked, &d->model, &d->all, &why) &&
            list_entries(&d->p, &why)) ||
           raise_problem(&why);
}

static void forget(described *d) {
    plan_free(&d->p);
    checkpoint_close(&d->model);
    free(d->all.items);
    free(d->tensors);
}

/* ---- Choosing layers ----------------------------------------------------------------------- */

static PyObject *describe_choice(const plan *p) {
    PyObject *layers = PyList_New(0);
    for (const entry *e = p->entries; layers && e < p->entries + p->count; e++) {
        bool expected = e->verdict == SKIPPED || e->verdict == SENSITIVE;
        append_new(&layers,
                   Py_BuildValue(
                       "s(zNNss)", e->name, e->verdict == CHOSEN ? NULL : explain(e->verdict),
                       PyBool_FromLong(expected), PyBool_FromLong(is_head(module_of(e->name).text)),
                       p->entries[e->scale_set].name, p->entries[e->input_set].name));
    }
    return Py_BuildValue("NN", new_shape(2, (int64_t[]){p->block.rows, p->block.cols}), layers);
}

PyObject *choose_layers(PyObject *Py_UNUSED(module), PyObject *args) {
    described d = {.asked.only = (const char *[]){NULL}};
    PyObject *size, *patterns, *result = NULL;
    const char *source;
    if (!PyArg_ParseTuple(args, "O&OO!O!y", to_scheme, &d.asked.scheme, &size, &PyList_Type,
                          &d.items, &PyTuple_Type, &patterns, &source) ||
        (size != Py_None && !to_block(size, &d.size)))
        return NULL;
    d.asked.block = size != Py_None ? &d.size : NULL;
    const char **skip = (const char **)PyMem_Calloc(PyTuple_GET_SIZE(patterns) + 1, sizeof *skip);
    if (!(d.asked.skip = skip)) return PyErr_NoMemory();
    bool valid = true;
    for (Py_ssize_t i = 0; valid && i < PyTuple_GET_SIZE(patterns); i++)
        valid = PyArg_Parse(PyTuple_GET_ITEM(patterns, i), "s", &skip[i]);

    problem why;
    if (valid && describe(&d, source, 1)) {
        const char *unmatched = unmatched_pattern(&d.p, 1, skip);
        valid = unmatched ? refuse(&why, "skip has '%s', which matches no float layer", unmatched)
                          : choose_weights(&d.p, &why) && (!*source || check_choice(&d.p, &why));
        result = valid ? describe_choice(&d.p) : raise_problem(&why);
    }
    forget(&d);
    PyMem_Free((void *)skip);
    return result;
}

/* ---- Writing a folder ---------------------------------------------------------------------- */

/* The last item of the entry's _Stored. */
static PyObject *data_of(const described *d, const entry *e) {
    return PyTuple_GET_ITEM(PyList_GET_ITEM(d->items, e->source - d->all.items), 4);
}

static bool is_like(const lq_tensor *given, const lq_tensor *wanted) {
    return given->type == wanted->type && given->rank == wanted->rank && !given->row_stride &&
           memcmp(given->shape, wanted->shape, given->rank * sizeof(int64_t)) == 0;
}

static bool write_quantised(const described *d, const target *t, problem *why) {
    entry *e = t->entry;
    lq_tensor view = entry_view(e);
    lq_weight wanted = parts_for(t->plan, e, &view), w = wanted;
    PyObject *parts = PyObject_CallNoArgs(data_of(d, e)), *codes, *scale;
    bool valid = parts && PyArg_ParseTuple(parts, "OOf", &codes, &scale, &e->tensor_scale) &&
                 read_tensor(codes, &w.codes) && read_tensor(scale, &w.scale);
    if (valid && !(is_like(&w.codes, &wanted.codes) && is_like(&w.scale, &wanted.scale)))
        valid = refuse(why, "%s needs %s codes, and %s scales of shape %s", e->name,
                       lq_type_name(wanted.codes.type), lq_type_name(wanted.scale.type),
                       format_shape(2, wanted.scale.shape).text);
    valid = valid && write_codes(t, (tile){0, 0, 0, view.shape[0], view.shape[1]}, &w, why);
    Py_XDECREF(parts);
    return valid;
}

/* A failure leaves a problem, or else an exception. */
static bool fill_shard(void *state, target *targets, size_t count, problem *why) {
    bool valid = true;
    for (const target *t = targets; valid && t < targets + count; t++) {
        const tensor *into = t->data.tensor;
        valid = t->entry->verdict == CHOSEN
                    ? write_quantised(state, t, why)
                    : try_write(&t->data.shard->file, PyLong_AsVoidPtr(data_of(state, t->entry)),
                                into->bytes, into->offset, why);
        valid = valid && !PyErr_CheckSignals();
    }
    return valid;
}

/* The caller has chosen the weights, but loaders must agree. */
static bool check_given(described *d, problem *why) {
    entry *all = d->p.entries, *end = all + d->p.count;
    for (entry *e = all; e < end; e++) {
        if (e->slice)
            return refuse(why, "loaders want %s in place of %s", e->name, e->source->name);
        e->stays_float = PyLong_Check(data_of(d, e));
    }
    if (!choose_weights(&d->p, why)) return false;
    for (const entry *e = all; e < end; e++)
        if (!e->stays_float && e->verdict != CHOSEN)
            return refuse(why, "%s must stay float: %s", e->name, explain(e->verdict));
    return (d->p.chosen || refuse(why, "no weight is quantised")) && check_tensor_count(&d->p, why);
}

static bool check_tensor_scales(plan *p, problem *why) {
    for (const entry *e = p->entries; e < p->entries + p->count; e++) {
        entry *first = &p->entries[e->scale_set];
        if (e->verdict != CHOSEN) continue;
        if (first->tensor_scale == 0) first->tensor_scale = e->tensor_scale; /* it is float */
        if (e->tensor_scale != (has_tensor_scale(p->scheme) ? first->tensor_scale : 1))
            return refuse(why, "%s needs the tensor scale of its scale set", e->name);
    }
    return true;
}

PyObject *write_folder(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *none[] = {NULL};
    described d = {.asked = {.block = &d.size, .only = none, .skip = none}};
    PyObject *capsule;
    unsigned shards;
    if (!PyArg_ParseTuple(args, "OO&O&O!I", &capsule, to_scheme, &d.asked.scheme, to_block, &d.size,
                          &PyList_Type, &d.items, &shards))
        return NULL;
    const output *out = PyCapsule_GetPointer(capsule, CAPSULE_NAME);
    if (!out) return NULL;
    extras files = extras_new();
    problem why;
    /* The source's own weights are twins of the first name, in whichever files they are. */
    bool written = describe(&d, out->input.text, shards) && check_given(&d, &why) &&
                   try_set(files.converted, "model.safetensors", json_null(), &why) &&
                   try_set(files.converted, CONFIG_NAME, json_null(), &why) &&
                   extras_find(&files, out, &why) && extras_copy(&files, out, &why) &&
                   write_model(&d.p, out, fill_shard, &d, &why) && check_tensor_scales(&d.p, &why);
    extras_free(&files);
    forget(&d);
    if (written) Py_RETURN_NONE;
    return PyErr_Occurred() ? NULL : raise_problem(&why);
}
