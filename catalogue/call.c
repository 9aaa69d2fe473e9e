#include "catalogue/call.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

op_call op_new_call(const op_description *op) {
    return (op_call){
        .op = op,
        .context = LQ_CONTEXT_DEFAULTS,
        .y_type = op->y_type,
        .scale_type = LQ_F32,
        .cast = LQ_CAST_DEFAULTS,
        .block_quant = LQ_BLOCK_QUANT_DEFAULTS,
        .block_dequant = LQ_BLOCK_DEQUANT_DEFAULTS,
        .mx_quant = LQ_MX_QUANT_DEFAULTS,
        .nv_quant = LQ_NV_QUANT_DEFAULTS,
        .grouped_quant_max = LQ_GROUPED_QUANT_MAX_DEFAULTS,
        .anti_quant = LQ_ANTI_QUANT_DEFAULTS,
        .quant = LQ_QUANT_DEFAULTS,
        .amct_quant = LQ_AMCT_QUANT_DEFAULTS,
        .amct_weight_quant = LQ_AMCT_WEIGHT_QUANT_DEFAULTS,
        .amct_dequant = LQ_AMCT_DEQUANT_DEFAULTS,
        .flat = LQ_FLAT_DEFAULTS,
        .linear_pack = LQ_LINEAR_PACK_DEFAULTS,
        .linear_unpack = LQ_LINEAR_UNPACK_DEFAULTS,
        .linear = LQ_LINEAR_DEFAULTS,
        .matmul = LQ_MATMUL_DEFAULTS,
        .attention = LQ_ATTENTION_DEFAULTS,
    };
}

static bool equals(const char *left, const char *right) { return strcmp(left, right) == 0; }

const op_parameter *op_find(const op_parameter *list, const char *name) {
    for (; list->name; list++)
        if (equals(list->name, name)) return list;
    return NULL;
}

/* The text after an integer that ends at `delimiter`, or NULL if there is no such integer. */
static const char *read_integer(const char *text, char delimiter, int64_t *value) {
    char *end;
    errno = 0;
    *value = strtoll(text, &end, 10);
    return end == text || *end != delimiter || errno ? NULL : end + 1;
}

static bool read_int32(const char *text, int32_t *value) {
    int64_t wide;
    if (!read_integer(text, '\0', &wide) || wide < INT32_MIN || wide > INT32_MAX) return false;
    *value = (int32_t)wide;
    return true;
}

static bool read_pair(const char *text, int64_t pair[2]) {
    const char *second = read_integer(text, ',', &pair[0]);
    return second && read_integer(second, '\0', &pair[1]);
}

static bool read_real(const char *text, float *value) {
    char *end;
    *value = strtof(text, &end);
    return end != text && !*end;
}

static bool read_bool(const char *text, bool *value) {
    *value = equals(text, "true");
    return *value || equals(text, "false");
}

static bool read_type(const char *text, lq_type *type) {
    *type = lq_type_from_name(text);
    return *type != LQ_NO_TYPE;
}

static bool read_round_mode(const char *text, lq_round_mode *mode) {
    *mode = equals(text, "rint")     ? LQ_ROUND_RINT
            : equals(text, "round")  ? LQ_ROUND_ROUND
            : equals(text, "hybrid") ? LQ_ROUND_HYBRID
                                     : LQ_ROUND_DEFAULT;
    return *mode != LQ_ROUND_DEFAULT;
}

static bool read_data_format(const char *text, lq_data_format *format) {
    *format = equals(text, "NCHW") ? LQ_NCHW : LQ_NHWC;
    return *format == LQ_NCHW || equals(text, "NHWC");
}

const char *op_parse_attribute(op_call *call, const op_parameter *attribute, const char *text) {
    void *field = op_field(call, attribute);
    switch (attribute->kind) {
    case OP_INT64: return read_integer(text, '\0', field) ? NULL : "a 64-bit integer";
    case OP_INT32: return read_int32(text, field) ? NULL : "a 32-bit integer";
    case OP_PAIR: return read_pair(text, field) ? NULL : "two integers such as 3,2";
    case OP_REAL: return read_real(text, field) ? NULL : "a number";
    case OP_BOOL: return read_bool(text, field) ? NULL : "true or false";
    case OP_TYPE: return read_type(text, field) ? NULL : "a type such as e4m3";
    case OP_ROUND_MODE: return read_round_mode(text, field) ? NULL : "rint, round or hybrid";
    case OP_DATA_FORMAT: return read_data_format(text, field) ? NULL : "NHWC or NCHW";
    case OP_TENSOR: break;
    }
    return "a tensor";
}
