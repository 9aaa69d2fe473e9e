/* The one description of a quantised weight. Each layout fills it in, and one decoder reads it.
 *
 * The codes form G matrices of N rows and K columns, whatever order the file has them in. G is 1
 * unless the weight is a stack of experts. Each block of codes has a scale, and
 *
 *     value = ((code - zero) * scale + shift) * tensor_scale * row_scale
 *
 * Then each row has its rotation undone or FlatQuant's factors folded in, and is multiplied by
 * channel_scale. A weight has few of these parts: one that is NULL or 0 is left out. */
#ifndef LANEQUANT_ENCODING_H
#define LANEQUANT_ENCODING_H

#include "checkpoints/tiles.h"

/* How a file holds the codes. A word is 32 bits, with its first code in the lowest bits. */
typedef enum code_order {
    CODES_PLAIN,      /* [N, K], low nibble first; rows may end with padding */
    CODES_HIGH_FIRST, /* the same, but with the high nibble first */
    CODES_IN_BYTES,   /* [N, K] of int8 that holds int4 */
    CODES_GPTQ,       /* [words of K, N] */
    CODES_AWQ         /* [K, words of N], whose nibbles are rows 0, 2, 4, 6, 1, 3, 5, 7 */
} code_order;

/* How it holds the scales, of which a matrix has R rows and C columns. */
typedef enum scale_order {
    SCALES_PLAIN,      /* [R, C] */
    SCALES_TRANSPOSED, /* [C, R] */
    SCALES_TILED       /* in tiles of 128 by 4, as GPUs read them */
} scale_order;

/* How it holds the zeros, one for each scale. Those in words are unsigned, and as wide as codes. */
typedef enum zero_order {
    ZEROS_PLAIN,         /* [R, C] of int8 */
    ZEROS_IN_WORDS,      /* [words of R, C] */
    ZEROS_GPTQ,          /* [C, words of R] */
    ZEROS_GPTQ_LESS_ONE, /* the same, after 1 was taken from each */
    ZEROS_AWQ            /* [C, words of R], in the order of CODES_AWQ */
} zero_order;

typedef struct encoding {
    const char *layout; /* the name of the layout that recognised it */
    lq_type code_type;  /* e4m3, e5m2, hif8, e2m1, int8 or int4 */
    code_order code_order;
    bool is_unsigned; /* integer codes and zeros are stored plus half their range */
    bool stacked;     /* the weight has rank 3 */
    bool transposed;  /* the weight is [G, K, N] */
    int64_t matrices, rows, cols;

    const stored *scale; /* NULL for a plain cast, which has the stored tensor's own shape */
    lq_type scale_type;
    scale_order scale_order;
    block block; /* neither side is 0 */
    /* GPTQ's g_idx, if a block's columns are not neighbours: I32 [K], which tells each column of
     * codes which column of scales it uses. */
    const stored *groups;

    const stored *zeros;
    zero_order zero_order;
    float tensor_scale;
    const stored *shift;     /* float, shaped like the scales */
    const stored *row_scale; /* F32 [G * N] */

    int64_t rotation;            /* the length of the runs that a Hadamard matrix has rotated */
    const stored *left, *right;  /* FlatQuant's P1, transposed, and P2: float and square */
    const stored *clip_ratio;    /* FlatQuant's, for the layer's input: one float, or NULL for 1 */
    const stored *channel_scale; /* float [K] */
} encoding;

static inline bool has_integer_codes(const encoding *e) {
    return e->code_type == LQ_INT8 || e->code_type == LQ_INT4;
}

/* The scales' G, R and C, in the library's order. */
grid grid_of_scales(const encoding *e);

/* Whether the decoder works on whole rows, which may then be at most MAX_WHOLE_ROW wide. */
static inline bool needs_whole_rows(const encoding *e) {
    return e->groups || e->rotation || e->left || e->channel_scale;
}
enum { MAX_WHOLE_ROW = 1 << 17 };

/* One tensor of the float model. If it is quantised, several stored tensors make it up. */
typedef struct weight {
    char *name;      /* as a float model has it */
    stored data;     /* its numbers, or its codes */
    encoding *coded; /* NULL unless it is quantised */
} weight;

/* Whether it is quantised or is f32, f16 or bf16, so that it can be read as floats. */
static inline bool gives_floats(const weight *w) {
    return w->coded || is_float(w->data.tensor->type);
}

/* A view without data that has the decoded shape, and the type of the numbers or codes. */
lq_tensor weight_view(const weight *w);
/* The grid of that view, which the decoder's tiles belong to. */
grid weight_grid(const weight *w);
/* A quantised weight's scheme as users know it: "fp8", "mxfp4", "nvfp4", "int4", "w4a4"... */
const char *weight_scheme(const weight *w);

#endif
