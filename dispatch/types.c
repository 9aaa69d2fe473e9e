/* The names and sizes of element types. */
#include <string.h>

#include "lanequant.h"

static const struct {
    char name[7];
    char ascend_number[3];
    uint8_t bits;
} types[] = {
    [LQ_F32] = {"f32", "0", 32},    [LQ_F16] = {"f16", "1", 16},
    [LQ_BF16] = {"bf16", "27", 16}, [LQ_F64] = {"f64", "", 64},
    [LQ_E4M3] = {"e4m3", "36", 8},  [LQ_E5M2] = {"e5m2", "35", 8},
    [LQ_HIF8] = {"hif8", "34", 8},  [LQ_E2M1] = {"e2m1", "40", 4},
    [LQ_E8M0] = {"e8m0", "37", 8},  [LQ_INT8] = {"int8", "2", 8},
    [LQ_INT4] = {"int4", "29", 4},  [LQ_INT32] = {"int32", "", 32},
    [LQ_INT64] = {"int64", "", 64}, [LQ_UINT64] = {"uint64", "", 64},
};

static bool is_type(lq_type type) { return type >= LQ_F32 && type <= LQ_UINT64; }

/* Not tolower, which follows the host's locale. */
static bool equals_in_any_case(const char *text, const char *lower_case) {
    for (; *lower_case; text++, lower_case++) {
        int letter = *text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text;
        if (letter != *lower_case) return false;
    }
    return !*text;
}

const char *lq_version(void) { return LQ_VERSION; }

const char *lq_type_name(lq_type type) { return is_type(type) ? types[type].name : NULL; }

int lq_type_bits(lq_type type) { return is_type(type) ? types[type].bits : 0; }

lq_type lq_type_from_name(const char *name) {
    if (!name || !*name) return LQ_NO_TYPE;
    for (lq_type type = LQ_F32; is_type(type); type++) {
        if (equals_in_any_case(name, types[type].name)) return type;
        if (strcmp(name, types[type].ascend_number) == 0) return type;
    }
    return LQ_NO_TYPE;
}
