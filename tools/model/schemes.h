/* The ways in which the command stores a quantised weight. */
#ifndef LANEQUANT_SCHEMES_H
#define LANEQUANT_SCHEMES_H

#include "io/tensor.h"

#define SCHEME_KEY "lanequant.scheme"
#define BLOCK_KEY "lanequant.block_size"

/* The elements that share a scale. 0 is the whole axis. */
typedef struct block {
    int64_t rows, cols;
} block;

enum { MAX_BLOCK_ELEMENTS = 1 << 16 }; /* in what we write, unless the block is a row */

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

/* The same blocks of a matrix, with sides from 1 to the matrix's own. */
block block_within(block size, int64_t rows, int64_t cols);
/* Reads "128" or "1x128". */
bool parse_block(const char *text, block *size);

typedef struct scheme {
    const char *name;
    lq_type codes, scales;
    const char *codes_dtype, *scales_dtype;
    const char *codes_suffix, *scales_suffix; /* added to the weight's name */
    block block;
    bool any_block; /* whether the user may choose another */
    float dst_type_max;
    bool has_loaders; /* whether inference engines read its folders */
    /* For a scheme of compressed-tensors, its config group as JSON. */
    const char *config_group;
} scheme;

/* NULL for an unknown name. */
const scheme *scheme_named(const char *name);

bool is_scale_name(const char *name);

/* The quantization_config of config.json. `kept` lists the modules that stay float. */
json_t *scheme_config(const scheme *used, block size, bool pow2_scales, json_t *kept);

#endif
