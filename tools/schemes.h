/* A scheme is one way in which the command stores a quantised weight: the types of its codes and
 * scales, and the block of codes that shares a scale. */
#ifndef LANEQUANT_SCHEMES_H
#define LANEQUANT_SCHEMES_H

#include "checkpoints/tiles.h"

#define SCHEME_NAMES "fp8, hif8, int8, mxfp8, mxfp4, nvfp4 or int4"

/* Which description of the scheme goes into config.json, and so which loaders read it. */
typedef enum config_style { FP8_CONFIG, COMPRESSED_TENSORS, OWN_CONFIG } config_style;

/* What --block-size may change: nothing, both sides, or the width of a block of one row. */
typedef enum block_choice { FIXED_BLOCK, ANY_BLOCK, ANY_WIDTH } block_choice;

typedef struct scheme {
    const char *name;
    lq_type codes;
    lq_type scales;          /* LQ_NO_TYPE for the model's own float type */
    const char *codes_dtype; /* the tensor that holds the codes, as safetensors names its type */
    block block;             /* the default */
    block_choice block_choice;
    float dst_type_max;   /* the operators' attribute, or 0 for their default */
    bool decodes_to_bf16; /* in transformers, whatever the model's type */
    config_style style;
    const char *format; /* compressed-tensors' name for it */
} scheme;

/* NULL for an unknown name. */
const scheme *scheme_named(const char *name);

/* The 4-bit schemes pack their codes, and search for their scales. */
static inline bool is_four_bit(const scheme *s) { return lq_type_bits(s->codes) == 4; }
/* NVFP4 has one more scale, for a whole weight. */
static inline bool has_global_scale(const scheme *s) { return s->scales == LQ_E4M3; }

/* How many codes an element of the stored tensor holds. */
int codes_per_item(const scheme *s);

#endif
