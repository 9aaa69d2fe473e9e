/* lanequant._native: the C interface, one for one. _native.pyi names the arguments. */
#include "arguments.h"

/* What an operator needs while it runs without the GIL. */
typedef struct {
    PyThreadState *thread;
    lq_buffer workspace;
    lq_error error;
} call_state;

static call_state begin(size_t workspace_size) {
    void *workspace = workspace_size ? PyMem_RawMalloc(workspace_size) : NULL;
    return (call_state){PyEval_SaveThread(), {workspace, workspace_size}, {{0}}};
}

static PyObject *refusal(const lq_error *error) {
    PyErr_SetString(PyExc_ValueError, error->message);
    return NULL;
}

static PyObject *end(const call_state *call, lq_status status) {
    PyEval_RestoreThread(call->thread);
    /* The library refuses a NULL workspace, so nothing has been written. */
    if (call->workspace.size && !call->workspace.data) return PyErr_NoMemory();
    PyMem_RawFree(call->workspace.data);
    return status == LQ_OK ? Py_NewRef(Py_None) : refusal(&call->error);
}

/* ---- Operators ----------------------------------------------------------------------------- */

static PyObject *cast(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor x, y;
    lq_cast_options options = LQ_CAST_DEFAULTS;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&", to_context, &context, to_tensor, &x, to_tensor, &y,
                          to_round_mode, &options.round_mode, to_bool, &options.saturate))
        return NULL;
    call_state call = begin(0);
    return end(&call, lq_cast(&context, &x, &y, &options, &call.error));
}

static PyObject *block_quant(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor x, groups, y, scale;
    lq_block_quant_options options = LQ_BLOCK_QUANT_DEFAULTS;
    if (!PyArg_ParseTuple(
            args, "O&O&O&O&O&LLiO&fffO&", to_context, &context, to_tensor, &x, to_tensor, &groups,
            to_tensor, &y, to_tensor, &scale, &options.row_block_size, &options.col_block_size,
            &options.group_list_type, to_round_mode, &options.round_mode, &options.min_scale,
            &options.dst_type_max, &options.scale_floor, to_bool, &options.pow2_scale))
        return NULL;
    call_state call = begin(0);
    return end(&call,
               lq_block_quant(&context, &x, optional(&groups), &y, &scale, &options, &call.error));
}

static PyObject *block_dequant(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor x, scale, groups, y;
    lq_block_dequant_options options = LQ_BLOCK_DEQUANT_DEFAULTS;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&LLi", to_context, &context, to_tensor, &x, to_tensor,
                          &scale, to_tensor, &groups, to_tensor, &y, &options.row_block_size,
                          &options.col_block_size, &options.group_list_type))
        return NULL;
    call_state call = begin(0);
    return end(&call, lq_block_dequant(&context, &x, &scale, optional(&groups), &y, &options,
                                       &call.error));
}

static PyObject *mx_quant(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor x, y, scale;
    lq_mx_quant_options options = LQ_MX_QUANT_DEFAULTS;
    if (!PyArg_ParseTuple(args, "O&O&O&O&f", to_context, &context, to_tensor, &x, to_tensor, &y,
                          to_tensor, &scale, &options.dst_type_max))
        return NULL;
    call_state call = begin(0);
    return end(&call, lq_mx_quant(&context, &x, &y, &scale, &options, &call.error));
}

static PyObject *grouped_quant_max(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor x, scale, groups, y, amax;
    lq_grouped_quant_max_options options = LQ_GROUPED_QUANT_MAX_DEFAULTS;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&O&O&", to_context, &context, to_tensor, &x, to_tensor,
                          &scale, to_tensor, &groups, to_tensor, &y, to_tensor, &amax,
                          to_round_mode, &options.round_mode))
        return NULL;
    call_state call = begin(0);
    return end(&call, lq_grouped_quant_max(&context, &x, &scale, optional(&groups), &y, &amax,
                                           &options, &call.error));
}

static PyObject *anti_quant(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor x, scale, offset, y;
    lq_anti_quant_options options = LQ_ANTI_QUANT_DEFAULTS;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&O&", to_context, &context, to_tensor, &x, to_tensor,
                          &scale, to_tensor, &offset, to_tensor, &y, to_bool, &options.sqrt_mode))
        return NULL;
    call_state call = begin(0);
    return end(&call,
               lq_anti_quant(&context, &x, &scale, optional(&offset), &y, &options, &call.error));
}

static PyObject *quant(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor x, scale, offset, y;
    lq_quant_options options = LQ_QUANT_DEFAULTS;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&O&O&", to_context, &context, to_tensor, &x, to_tensor,
                          &scale, to_tensor, &offset, to_tensor, &y, to_round_mode,
                          &options.round_mode, to_bool, &options.sqrt_mode))
        return NULL;
    call_state call = begin(0);
    return end(&call, lq_quant(&context, &x, &scale, optional(&offset), &y, &options, &call.error));
}

static PyObject *amct_quant(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor x, y;
    float scale, offset;
    lq_amct_quant_options options = LQ_AMCT_QUANT_DEFAULTS;
    if (!PyArg_ParseTuple(args, "O&O&ffO&O&i", to_context, &context, to_tensor, &x, &scale, &offset,
                          to_tensor, &y, to_type, &options.dst_type, &options.quant_bits))
        return NULL;
    call_state call = begin(0);
    return end(&call, lq_amct_quant(&context, &x, scale, offset, &y, &options, &call.error));
}

static PyObject *amct_weight_quant(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor x, offset_w, y;
    lq_amct_weight_quant_options options = LQ_AMCT_WEIGHT_QUANT_DEFAULTS;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&", to_context, &context, to_tensor, &x, to_tensor,
                          &offset_w, to_tensor, &y, to_type, &options.dst_type))
        return NULL;
    call_state call = begin(0);
    return end(&call, lq_amct_weight_quant(&context, &x, &offset_w, &y, &options, &call.error));
}

static PyObject *amct_anti_quant(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor x, y;
    float scale, offset;
    if (!PyArg_ParseTuple(args, "O&O&ffO&", to_context, &context, to_tensor, &x, &scale, &offset,
                          to_tensor, &y))
        return NULL;
    call_state call = begin(0);
    return end(&call, lq_amct_anti_quant(&context, &x, scale, offset, &y, &call.error));
}

static PyObject *amct_dequant(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor x, deq_scale, y;
    lq_amct_dequant_options options = LQ_AMCT_DEQUANT_DEFAULTS;
    if (!PyArg_ParseTuple(args, "O&O&O&O&LLO&", to_context, &context, to_tensor, &x, to_tensor,
                          &deq_scale, to_tensor, &y, &options.ksize[0], &options.ksize[1],
                          to_data_format, &options.data_format))
        return NULL;
    call_state call = begin(0);
    return end(&call, lq_amct_dequant(&context, &x, &deq_scale, &y, &options, &call.error));
}

/* Packed factors travel as a tensor of bytes. */
static lq_buffer as_buffer(const lq_tensor *bytes) {
    return (lq_buffer){bytes->data, (size_t)bytes->shape[0]};
}

static PyObject *flat_pack(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor p1, p2, packed;
    lq_flat_options options = LQ_FLAT_DEFAULTS;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&", to_context, &context, to_tensor, &p1, to_tensor, &p2,
                          to_tensor, &packed, to_bool, &options.p1_transposed))
        return NULL;
    call_state call = begin(0);
    return end(&call, lq_flat_pack(&context, &p1, optional(&p2), as_buffer(&packed), &options,
                                   &call.error));
}

/* All four FlatQuant calls: without `scale` it only transforms, and `packed` replaces p1 and p2. */
static PyObject *flat(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor x, p1, p2, packed, y, scale;
    lq_flat_options options = LQ_FLAT_DEFAULTS;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&O&O&O&|ff", to_context, &context, to_tensor, &x,
                          to_tensor, &p1, to_tensor, &p2, to_tensor, &packed, to_bool,
                          &options.p1_transposed, to_tensor, &y, to_tensor, &scale,
                          &options.clip_ratio, &options.dst_type_max))
        return NULL;
    call_state call = begin(lq_flat_workspace_size(&context, x.shape[1], x.shape[2]));
    lq_status status;
    if (optional(&packed) && optional(&scale))
        status = lq_flat_quant_packed(&context, &x, as_buffer(&packed), &y, &scale, call.workspace,
                                      &options, &call.error);
    else if (optional(&packed))
        status = lq_flat_transform_packed(&context, &x, as_buffer(&packed), &y, call.workspace,
                                          &options, &call.error);
    else if (optional(&scale))
        status = lq_flat_quant(&context, &x, &p1, optional(&p2), &y, &scale, call.workspace,
                               &options, &call.error);
    else
        status = lq_flat_transform(&context, &x, &p1, optional(&p2), &y, call.workspace, &options,
                                   &call.error);
    return end(&call, status);
}

static PyObject *matmul(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_context context;
    lq_tensor a, a_scale, w, w_scale, groups, y;
    lq_matmul_options options = LQ_MATMUL_DEFAULTS;
    if (!PyArg_ParseTuple(args, "O&O&O&O&O&O&O&LLL", to_context, &context, to_tensor, &a, to_tensor,
                          &a_scale, to_tensor, &w, to_tensor, &w_scale, to_tensor, &groups,
                          to_tensor, &y, &options.a_col_block_size, &options.w_row_block_size,
                          &options.w_col_block_size))
        return NULL;
    call_state call = begin(lq_matmul_workspace_size(&context));
    return end(&call, lq_matmul(&context, &a, optional(&a_scale), &w, &w_scale, optional(&groups),
                                &y, call.workspace, &options, &call.error));
}

/* ---- Queries ------------------------------------------------------------------------------- */

static PyObject *shape_of(const lq_tensor *tensor) {
    const int64_t *shape = tensor->shape;
    char format[] = "(LLLLLLLL)";
    format[tensor->rank + 1] = ')';
    format[tensor->rank + 2] = '\0';
    return Py_BuildValue(format, shape[0], shape[1], shape[2], shape[3], shape[4], shape[5],
                         shape[6], shape[7]);
}

static PyObject *block_scale_shape(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_tensor x, groups, scale;
    long long rows, cols;
    lq_error error;
    if (!PyArg_ParseTuple(args, "O&O&LL", to_tensor, &x, to_tensor, &groups, &rows, &cols))
        return NULL;
    if (lq_block_scale_shape(&x, optional(&groups), rows, cols, &scale, &error))
        return refusal(&error);
    return shape_of(&scale);
}

static PyObject *mx_scale_shape(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_tensor x, scale;
    lq_error error;
    if (!PyArg_ParseTuple(args, "O&", to_tensor, &x)) return NULL;
    return lq_mx_scale_shape(&x, &scale, &error) ? refusal(&error) : shape_of(&scale);
}

static PyObject *flat_quant_shapes(PyObject *Py_UNUSED(module), PyObject *args) {
    lq_tensor x, y, scale;
    lq_type dst_type;
    lq_error error;
    if (!PyArg_ParseTuple(args, "O&O&", to_tensor, &x, to_type, &dst_type)) return NULL;
    if (lq_flat_quant_shapes(&x, dst_type, &y, &scale, &error)) return refusal(&error);
    return Py_BuildValue("NsN", shape_of(&y), lq_type_name(scale.type), shape_of(&scale));
}

static PyObject *flat_packed_size(PyObject *Py_UNUSED(module), PyObject *args) {
    long long m, n;
    if (!PyArg_ParseTuple(args, "LL", &m, &n)) return NULL;
    return PyLong_FromSize_t(lq_flat_packed_size(m, n));
}

static PyObject *amct_deq_scale(PyObject *Py_UNUSED(module), PyObject *args) {
    float scale;
    unsigned char shift;
    if (!PyArg_ParseTuple(args, "fb", &scale, &shift)) return NULL;
    return PyLong_FromUnsignedLongLong(lq_amct_deq_scale(scale, shift));
}

static PyObject *type_name(PyObject *Py_UNUSED(module), PyObject *args) {
    const char *name;
    if (!PyArg_ParseTuple(args, "s", &name)) return NULL;
    return Py_BuildValue("z", lq_type_name(lq_type_from_name(name)));
}

static PyObject *isas(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(args)) {
    PyObject *names = PyList_New(0);
    for (lq_isa isa = LQ_ISA_PORTABLE; names && lq_isa_name(isa); isa++) {
        if (!lq_isa_available(isa)) continue;
        PyObject *name = PyUnicode_FromString(lq_isa_name(isa));
        if (!name || PyList_Append(names, name) < 0) Py_CLEAR(names);
        Py_XDECREF(name);
    }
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

#define METHOD(name) {#name, name, METH_VARARGS, NULL}

static PyMethodDef methods[] = {METHOD(cast),
                                METHOD(block_quant),
                                METHOD(block_dequant),
                                METHOD(mx_quant),
                                METHOD(grouped_quant_max),
                                METHOD(anti_quant),
                                METHOD(quant),
                                METHOD(amct_quant),
                                METHOD(amct_weight_quant),
                                METHOD(amct_anti_quant),
                                METHOD(amct_dequant),
                                METHOD(flat_pack),
                                METHOD(flat),
                                METHOD(matmul),
                                METHOD(block_scale_shape),
                                METHOD(mx_scale_shape),
                                METHOD(flat_quant_shapes),
                                METHOD(flat_packed_size),
                                METHOD(amct_deq_scale),
                                METHOD(type_name),
                                METHOD(isas),
                                METHOD(isa_in_use),
                                METHOD(version),
                                {0}};

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef module = {PyModuleDef_HEAD_INIT, .m_name = "lanequant._native",
                                 .m_methods = methods};
    return PyModuleDef_Init(&module);
}
