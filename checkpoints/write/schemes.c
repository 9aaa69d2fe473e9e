#include "checkpoints/write/schemes.h"

#include <string.h>

#include "checkpoints/files/text.h"

const scheme schemes[] = {
    {"fp8", LQ_E4M3, LQ_F32, {128, 128}, 0, "F8_E4M3", NULL},
    /* Up to 15, hif8 has three mantissa bits. Near its largest value, 32768, it has one. */
    {"hif8", LQ_HIF8, LQ_F32, {128, 128}, 15, "U8", NULL},
    {"int8", LQ_INT8, LQ_F32, {1, 0}, 0, "I8", "int-quantized"},
    /* The MX standard's rule for the scale would clip the largest values of some blocks. */
    {"mxfp8", LQ_E4M3, LQ_E8M0, {1, 32}, 448, "F8_E4M3", "mxfp8-quantized"},
    {"mxfp4", LQ_E2M1, LQ_E8M0, {1, 32}, 0, "U8", "mxfp4-pack-quantized"},
    {"nvfp4", LQ_E2M1, LQ_E4M3, {1, 16}, 0, "U8", "nvfp4-pack-quantized"},
    {"int4", LQ_INT4, LQ_NO_TYPE, {1, 32}, 0, "I32", "pack-quantized"},
    {0},
};

const scheme *scheme_named(const char *name) {
    for (const scheme *s = schemes; s->name; s++)
        if (same_text(s->name, name)) return s;
    return NULL;
}

int codes_per_item(const scheme *s) {
    return dtype_named(s->codes_dtype)->bits / lq_type_bits(s->codes);
}

bool parse_scheme_block(const scheme *s, const char *text, block *size, problem *why) {
    if (has_fixed_block(s)) return refuse(why, "is for fp8, hif8, int8 and int4, not %s", s->name);
    if (!parse_block(text, size))
        return refuse(why, "is '%s', not a size such as 128 or 1x128", text);
    if (!has_square_block(s) && !strpbrk(text, "x,")) size->rows = 1;
    if (is_four_bit(s) && (size->rows != 1 || size->cols % codes_per_item(s)))
        return refuse(why, "is '%s', but %s's blocks are one row high, and a multiple of %d wide",
                      text, s->name, codes_per_item(s));
    return size->cols % 2 == 0 || refuse(why, "is '%s', but a block needs an even width", text);
}
