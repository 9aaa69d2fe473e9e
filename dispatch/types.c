/* The names and sizes of element types. */
#include <string.h>

#include "codecs/formats.h"

/* Not tolower, which follows the host's locale. */
static bool equals_in_any_case(const char *text, const char *lower_case) {
    for (; *lower_case; text++, lower_case++) {
        int letter = *text >= 'A' && *text <= 'Z' ? *text - 'A' + 'a' : *text;
        if (letter != *lower_case) return false;
    }
    return !*text;
}

const char *lq_version(void) { return LQ_VERSION; }

const char *lq_type_name(lq_type type) { return is_type(type) ? all_formats[type].name : NULL; }

int lq_type_bits(lq_type type) { return is_type(type) ? all_formats[type].bits : 0; }

int lq_type_block_elements(lq_type type) { return is_type(type) ? block_elements_of(type) : 0; }

int lq_type_block_bytes(lq_type type) {
    return is_type(type) ? (int)stored_bytes(type, block_elements_of(type)) : 0;
}

lq_type lq_type_from_name(const char *name) {
    if (!name || !*name) return LQ_NO_TYPE;
    for (lq_type type = LQ_F32; is_type(type); type++) {
        if (equals_in_any_case(name, all_formats[type].name)) return type;
        if (strcmp(name, all_formats[type].ascend_number) == 0) return type;
    }
    return LQ_NO_TYPE;
}
