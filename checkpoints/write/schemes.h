/* A scheme is one way to store a quantised weight: the types of its codes and scales, and the block
 * of codes that shares a scale. */
#ifndef LANEQUANT_SCHEMES_H
#define LANEQUANT_SCHEMES_H

#include "checkpoints/tiles.h"

#define SCHEME_NAMES "fp8, hif8, int8, mxfp8, mxfp4, nvfp4 or int4"

typedef struct scheme {
    const char *name;
    lq_type codes;
    lq_type scales;          /* LQ_NO_TYPE for the model's own float type */
    block block;             /* the default */
    float dst_type_max;      /* the operators' attribute, or 0 for their default */
    const char *codes_dtype; /* the tensor that holds the codes, as safetensors names its type */
    const char *format;      /* compressed-tensors' name for it, if it has one */
} scheme;

/* The last one has no name. */
extern const scheme schemes[];

/* NULL for an unknown name. */
const scheme *scheme_named(const char *name);

/* The 4-bit schemes pack their codes, and search for their scales. */
static inline bool is_four_bit(const scheme *s) { return lq_type_bits(s->codes) == 4; }
/* The MX schemes and NVFP4, whose definitions give both the block and a one-byte scale. */
static inline bool has_fixed_block(const scheme *s) { return lq_type_bits(s->scales) == 8; }
static inline bool has_square_block(const scheme *s) { return s->block.rows > 1; }
/* NVFP4 has one more scale, for a whole weight. */
static inline bool has_tensor_scale(const scheme *s) { return s->scales == LQ_E4M3; }
/* This one has a config of its own kind, which loaders know too. */
static inline bool is_block_fp8(const scheme *s) { return s->codes == LQ_E4M3 && !s->format; }

/* How many codes an element of the stored tensor holds. */
int codes_per_item(const scheme *s);

/* Reads a user's block size: "RxC", or one number, which is a square's side or a length of row. A
 * refusal's message follows on from the name of the option. */
bool parse_scheme_block(const scheme *s, const char *text, block *size, problem *why);

/* What the user asks for. */
typedef struct request {
    const scheme *scheme; /* NULL to dequantise */
    const block *block;   /* NULL to leave that to the scheme */
    bool pow2_scales;
    const char *const *only, *const *skip; /* patterns, ending with NULL */
    lq_type dtype;                         /* of dequantised weights */
    bool in_memory; /* the weights are linear layers' of a running model, and will go to no file */
} request;

static inline bool has_patterns(const request *asked) { return *asked->only || *asked->skip; }

#endif
