/* lanequant: hand-vectorised CPU quantisation kernels. MIT licence.
 *
 * Quantising a bf16 matrix to FP8 with one scale per 128 elements:
 *
 *     lq_tensor x = lq_matrix(activations, LQ_BF16, rows, cols);
 *     lq_tensor y = lq_matrix(codes, LQ_E4M3, rows, cols);
 *     lq_tensor scale = lq_matrix(scales, LQ_F32, rows, (cols + 127) / 128);
 *     lq_error error;
 *     if (lq_block_quant(NULL, &x, NULL, &y, &scale, NULL, &error)) puts(error.message);
 *
 * Every operator takes a context, its inputs, its outputs, options and an error, in that order.
 * The context, the options and the error may be NULL, and so may inputs called optional. The type
 * of the output `y` selects the format; messages call it `dst_type`.
 *
 * The library never allocates, prints, aborts or starts a thread, and every call is re-entrant.
 * A call uses at most 32 KiB of stack on each thread. A call that fails writes no output. Outputs
 * may not overlap inputs or each other.
 *
 * Arithmetic is IEEE f32 in the order written here, whatever rounding or flush-to-zero mode the
 * calling thread has set. Outputs are the same bytes on every back end and at every thread count,
 * apart from a NaN's sign and payload and the sums of FlatQuant, lq_matmul, lq_linear and
 * lq_attention.
 *
 * encode(v) rounds once and saturates; NaN stays NaN, or becomes 0 in a format without one.
 * encode0(v) turns NaN into code 0, and is used where another output shows
 * the NaN. */
#ifndef LANEQUANT_H
#define LANEQUANT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && defined(LQ_BUILDING_DLL)
#define LQ_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define LQ_API __attribute__((visibility("default")))
#else
#define LQ_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The library's version, as "major.minor.patch". */
LQ_API const char *lq_version(void);

/* ---- Errors -------------------------------------------------------------------------------- */

typedef enum lq_status {
    LQ_OK = 0,
    LQ_BAD_POINTER,    /* a required pointer is NULL */
    LQ_BAD_TYPE,       /* the operator doesn't take a tensor's type */
    LQ_BAD_SHAPE,      /* a rank, size or row stride is wrong, or overflows */
    LQ_BAD_VALUE,      /* an attribute, a scale or a context's field is out of range */
    LQ_BAD_GROUP_LIST, /* the groups don't divide up the rows */
    LQ_BAD_BUFFER,     /* a workspace or packed buffer is short, or from another back end */
    LQ_BAD_OVERLAP,    /* an output overlaps another argument */
    LQ_BAD_ISA         /* this CPU can't run the back end that was asked for */
} lq_status;

/* A failed call leaves one line here that names the argument and its value. */
typedef struct lq_error {
    char message[256];
} lq_error;

/* ---- Tensors ------------------------------------------------------------------------------- */

/* "Float" below means f32, f16 or bf16. Wide types are in the CPU's byte order. */
typedef enum lq_type {
    LQ_NO_TYPE = 0,
    LQ_F32,
    LQ_F16,
    LQ_BF16,
    LQ_F64,
    LQ_E4M3, /* OCP FP8: largest 448, no infinity */
    LQ_E5M2, /* OCP FP8: largest 57344 */
    LQ_HIF8, /* HiFloat8: largest 32768, tapered precision */
    LQ_E2M1, /* OCP FP4: largest 6 */
    LQ_E8M0, /* 2^(byte - 127), for scales */
    LQ_INT8,
    LQ_INT4, /* two's complement */
    LQ_INT32,
    LQ_INT64,
    LQ_UINT64,
    /* GGUF's types, as they lie in the file: blocks of 32 to 256 elements, with their scales. */
    LQ_Q4_0,
    LQ_Q4_1,
    LQ_Q5_0,
    LQ_Q5_1,
    LQ_Q8_0,
    LQ_Q2_K,
    LQ_Q3_K,
    LQ_Q4_K,
    LQ_Q5_K,
    LQ_Q6_K,
    LQ_IQ4_NL,
    LQ_IQ4_XS,
    LQ_GGUF_MXFP4, /* as in ggml, the scale 0xFF is 2^128 */
    LQ_GGUF_NVFP4  /* as in ggml, a scale has no sign, and 0x7F is 0 */
} lq_type;

/* "e4m3" for LQ_E4M3; NULL for a value that is no type. */
LQ_API const char *lq_type_name(lq_type type);
/* Takes a name in either letter case, or an Ascend type number such as "36"; else LQ_NO_TYPE. */
LQ_API lq_type lq_type_from_name(const char *name);
/* Bits per element; 0 for GGUF's types, and for a value that is no type. */
LQ_API int lq_type_bits(lq_type type);
/* The fewest elements that can be stored, and their bytes: 1 and 4 for f32, 2 and 1 for int4, and
 * 256 and 144 for q4_k. Both are 0 for a value that is no type. */
LQ_API int lq_type_block_elements(lq_type type);
LQ_API int lq_type_block_bytes(lq_type type);

#define LQ_MAX_RANK 8

/* A view of the caller's memory, at any alignment. A row is a run along the last axis, and all
 * the other axes together count the rows. 4-bit elements go two to a byte, the first in the low
 * nibble, and need an even last axis. A row of a GGUF type is whole blocks. A tensor with no
 * elements is valid, and needs no data. */
typedef struct lq_tensor {
    void *data; /* never written when the tensor is an input */
    lq_type type;
    int32_t rank;               /* 1 to LQ_MAX_RANK */
    int64_t shape[LQ_MAX_RANK]; /* in elements */
    int64_t row_stride; /* bytes from one row to the next, at least a row's; 0 means no gap */
} lq_tensor;

/* Views with no gap between rows. */
LQ_API lq_tensor lq_vector(const void *data, lq_type type, int64_t count);
LQ_API lq_tensor lq_matrix(const void *data, lq_type type, int64_t rows, int64_t cols);
LQ_API lq_tensor lq_view(const void *data, lq_type type, int rank, const int64_t *shape);

/* The bytes that the view spans, or -1 if its type, shape or row stride is invalid. */
LQ_API int64_t lq_tensor_bytes(const lq_tensor *tensor);

/* Memory that the caller lends, at any alignment. */
typedef struct lq_buffer {
    void *data;
    size_t size;
} lq_buffer;

/* ---- Back ends and threads ----------------------------------------------------------------- */

/* Each back end uses those of the extensions beside it that the CPU has. A BASE form uses none. */
typedef enum lq_isa {
    LQ_ISA_AUTO = 0, /* the best one, capped by the environment variable LANEQUANT_ISA */
    LQ_ISA_PORTABLE,
    LQ_ISA_AVX2_BASE,
    LQ_ISA_AVX2, /* AVX-VNNI */
    LQ_ISA_AVX512_BASE,
    LQ_ISA_AVX512, /* VBMI, VNNI, BF16 */
    LQ_ISA_NEON_BASE,
    LQ_ISA_NEON /* dotprod, I8MM */
} lq_isa;

/* "auto", "portable", "avx512-base" and so on; NULL past the last one. */
LQ_API const char *lq_isa_name(lq_isa isa);
/* False for an unknown name. */
LQ_API bool lq_isa_from_name(const char *name, lq_isa *isa);
/* Whether this build can run the back end on this CPU. */
LQ_API bool lq_isa_available(lq_isa isa);
/* The extensions that it uses on this CPU, such as "vbmi vnni", or "". */
LQ_API const char *lq_isa_extensions(lq_isa isa);

/* The names of the kernels that the back end can use on this CPU, for tests and benchmarks. The
 * index counts from 0, and the result is NULL past the last one. Names change between versions. */
LQ_API const char *lq_kernel_name(lq_isa isa, int index);

typedef void lq_task(void *job, int64_t index);

/* Calls task(job, i) once for each i in [0, count), in any order and on any threads, and returns
 * when all have finished. Tasks never wait for each other. */
typedef void lq_parallel_for(void *pool, int64_t count, lq_task *task, void *job);

/* A NULL context runs the best back end on the calling thread.
 *
 * Start this and every options struct from its DEFAULTS initialiser, which also fills in
 * `struct_size`. Later versions add fields only at the end, and give them their defaults for a
 * program that was built before they existed. */
typedef struct lq_context {
    size_t struct_size;
    lq_isa isa;
    int32_t threads;               /* how many threads parallel_for has: 1 or more */
    lq_parallel_for *parallel_for; /* optional */
    void *pool;                    /* passed to parallel_for */
    const char **kernel_name;      /* optional: a call stores here which kernel it chose */
} lq_context;

#define LQ_CONTEXT_DEFAULTS {sizeof(lq_context), LQ_ISA_AUTO, 1, NULL, NULL, NULL}

/* The back end that calls with this context use. LANEQUANT_ISA is read once per process; if it
 * names no back end, calls that leave the choice to the library fail. */
LQ_API lq_status lq_isa_in_use(const lq_context *context, lq_isa *isa, lq_error *error);

/* ---- Casts --------------------------------------------------------------------------------- */

typedef enum lq_round_mode {
    LQ_ROUND_DEFAULT = 0, /* `round` for hif8, `rint` for the rest */
    LQ_ROUND_RINT,        /* nearest, ties to even; all formats but hif8 */
    LQ_ROUND_ROUND,       /* nearest, ties away from zero; hif8 only */
    LQ_ROUND_HYBRID       /* a threshold from the value's low bits outside [1/8, 16); hif8 only */
} lq_round_mode;

typedef struct lq_cast_options {
    size_t struct_size;
    lq_round_mode round_mode;
    bool saturate; /* if false, overflow gives infinity (e5m2, hif8) or NaN (e4m3) */
} lq_cast_options;

#define LQ_CAST_DEFAULTS {sizeof(lq_cast_options), LQ_ROUND_DEFAULT, true}

/* y = encode(x) from float to e4m3, e5m2, hif8, e2m1, int8 or int4; from those, e8m0 and GGUF's types to float;
 * and from float to float, rounding to nearest even. y has x's shape. */
LQ_API lq_status lq_cast(const lq_context *context, const lq_tensor *x, const lq_tensor *y,
                         const lq_cast_options *options, lq_error *error);

/* lq_cast of `count` elements, with the default context and options. */
LQ_API lq_status lq_cast_array(const void *x, lq_type x_type, void *y, lq_type y_type,
                               int64_t count, lq_error *error);

/* ---- Block quantisation -------------------------------------------------------------------- */

/* A group_list is a 1-D int32 or int64 tensor that divides rows into groups, empty ones too. */
typedef enum lq_group_list_type {
    LQ_GROUP_ENDS = 0,  /* cumulative ends: never falling, the last equal to the row count */
    LQ_GROUP_COUNTS = 1 /* rows per group */
} lq_group_list_type;

/* The scale search makes 4-bit weights more accurate. lq_block_quant to int4 in blocks of one row,
 * lq_mx_quant to e2m1 and lq_nv_quant offer it, through the option `search`. They then try several
 * scales for each block, and keep the one with the least sum of importance * (x - decoded)^2.
 *
 * The optional `importance` is f32 [N], finite and not negative: for a layer, the mean square of
 * each input channel. No block is worse than without the search. int4's scale may be negative. */

typedef struct lq_block_quant_options {
    size_t struct_size;
    int64_t row_block_size; /* 0 is the whole axis */
    int64_t col_block_size; /* 0 is the whole axis; even for int4 */
    lq_group_list_type group_list_type;
    lq_round_mode round_mode;
    float min_scale;    /* if not 0, CAPS the scale at 1 / min_scale */
    float dst_type_max; /* if not 0, replaces hif8's largest value; at most 32768 */
    float scale_floor;  /* the least scale */
    bool pow2_scale;    /* round the scale up to a power of two ("UE8M0") */
    const lq_tensor *importance;
    bool search;
} lq_block_quant_options;

#define LQ_BLOCK_QUANT_DEFAULTS      \
    {sizeof(lq_block_quant_options), \
     1,                              \
     128,                            \
     LQ_GROUP_ENDS,                  \
     LQ_ROUND_DEFAULT,               \
     0,                              \
     0,                              \
     0,                              \
     false,                          \
     NULL,                           \
     false}

/* Ascend's GroupedDynamicBlockQuant. For each block of x:
 *
 *     scale = max(amax / largest, scale_floor), then min_scale and pow2_scale if it is finite
 *     y = encode0(x / scale)
 *
 * x is float, [M, N] or [B, M, N]. y has its shape, in e4m3, e5m2, hif8, int8 or int4. scale is
 * f32, shaped by lq_block_scale_shape. Edge blocks are partial, and with the optional group_list
 * over M, blocks start afresh at each group's first row. */
LQ_API lq_status lq_block_quant(const lq_context *context, const lq_tensor *x,
                                const lq_tensor *group_list, const lq_tensor *y,
                                const lq_tensor *scale, const lq_block_quant_options *options,
                                lq_error *error);

/* Makes *scale an f32 view, without data, of the scales for R x C blocks of x: [B,] ceil(M/R) by
 * ceil(N/C). With G groups it has floor(M/R) + G rows: group g, starting at row r, starts at scale
 * row floor(r/R) + g, and rows that no block uses hold 1. */
LQ_API lq_status lq_block_scale_shape(const lq_tensor *x, const lq_tensor *group_list,
                                      int64_t row_block_size, int64_t col_block_size,
                                      lq_tensor *scale, lq_error *error);

typedef struct lq_block_dequant_options {
    size_t struct_size;
    int64_t row_block_size;
    int64_t col_block_size; /* even for int4 and e2m1 */
    lq_group_list_type group_list_type;
    uint32_t padding;   /* never read: older programs leave these bytes undefined */
    float tensor_scale; /* finite */
} lq_block_dequant_options;

#define LQ_BLOCK_DEQUANT_DEFAULTS {sizeof(lq_block_dequant_options), 1, 128, LQ_GROUP_ENDS, 0, 1}

/* y = x * (scale * tensor_scale). x is e4m3, e5m2, hif8, e2m1, int8 or int4, of rank 2 or 3; scale
 * is float, e8m0 or e4m3, shaped by lq_block_scale_shape; y is float. 1 x 32 blocks with e8m0
 * scales decode MX, and 1 x 16 blocks with e4m3 scales decode NVFP4. */
LQ_API lq_status lq_block_dequant(const lq_context *context, const lq_tensor *x,
                                  const lq_tensor *scale, const lq_tensor *group_list,
                                  const lq_tensor *y, const lq_block_dequant_options *options,
                                  lq_error *error);

typedef struct lq_mx_quant_options {
    size_t struct_size;
    float dst_type_max; /* 0, or from the format's largest value to twice that */
    const lq_tensor *importance;
    bool search;
} lq_mx_quant_options;

#define LQ_MX_QUANT_DEFAULTS {sizeof(lq_mx_quant_options), 0, NULL, false}

/* OCP microscaling. For each 32 elements of a row of x, y = encode(x / 2^e) and scale = e + 127:
 *
 *     e = floor(log2(amax)) - floor(log2(largest))           if dst_type_max is 0
 *     e = the least integer with amax <= dst_type_max * 2^e  otherwise
 *
 * clamped to [-127, 127]. A block with a NaN or infinity has scale 0xFF and codes 0. x is float
 * [..., N]; y has its shape, in e2m1, e4m3 or e5m2; scale is e8m0 [..., ceil(N/32)]. */
LQ_API lq_status lq_mx_quant(const lq_context *context, const lq_tensor *x, const lq_tensor *y,
                             const lq_tensor *scale, const lq_mx_quant_options *options,
                             lq_error *error);

/* Makes *scale a view, without data, of the scales that lq_mx_quant gives for x. */
LQ_API lq_status lq_mx_scale_shape(const lq_tensor *x, lq_tensor *scale, lq_error *error);

typedef struct lq_nv_quant_options {
    size_t struct_size;
    float tensor_scale; /* g below; 0 takes it from x */
    bool search;
    const lq_tensor *importance;
} lq_nv_quant_options;

#define LQ_NV_QUANT_DEFAULTS {sizeof(lq_nv_quant_options), 0, false, NULL}

/* NVFP4. With g = lq_nv_tensor_scale(amax(x)) unless the options give it, for each 16 elements of
 * a row of x:
 *
 *     scale = encode(max(amax / 6 / g, 2^-9)), or NaN if amax or g is not finite
 *     y = encode0(x / (scale * g))
 *
 * x is float [..., N]; y has its shape, in e2m1; scale is e4m3 [..., ceil(N/16)]; tensor_scale is
 * f32 [1], and receives g. */
LQ_API lq_status lq_nv_quant(const lq_context *context, const lq_tensor *x, const lq_tensor *y,
                             const lq_tensor *scale, const lq_tensor *tensor_scale,
                             const lq_nv_quant_options *options, lq_error *error);

/* Makes *scale a view, without data, of the scales that lq_nv_quant gives for x. */
LQ_API lq_status lq_nv_scale_shape(const lq_tensor *x, lq_tensor *scale, lq_error *error);

/* The largest magnitude in float x: NaN if it holds one, and 0 if it is empty. amax is f32 [1]. */
LQ_API lq_status lq_amax(const lq_context *context, const lq_tensor *x, const lq_tensor *amax,
                         lq_error *error);

/* max(amax / 2688, 2^-117). To quantise a large tensor in slices, or several layers with one g,
 * take the largest lq_amax of them all, and pass this as lq_nv_quant's option. */
LQ_API float lq_nv_tensor_scale(float amax);

/* ---- Quantisation with given scales -------------------------------------------------------- */

typedef struct lq_grouped_quant_max_options {
    size_t struct_size;
    lq_round_mode round_mode;
} lq_grouped_quant_max_options;

#define LQ_GROUPED_QUANT_MAX_DEFAULTS {sizeof(lq_grouped_quant_max_options), LQ_ROUND_DEFAULT}

/* Ascend's GroupedQuantMax: y = encode0(x * scale[g]), and amax[g] is the largest magnitude in
 * group g of x (NaN if it holds one, 0 if it is empty). x is float of rank 2 or more; group_list
 * [G] holds ends over axis 0; scale is finite f32 [G]; y has x's shape, in e4m3, e5m2 or hif8;
 * amax is [G] in x's type. */
LQ_API lq_status lq_grouped_quant_max(const lq_context *context, const lq_tensor *x,
                                      const lq_tensor *scale, const lq_tensor *group_list,
                                      const lq_tensor *y, const lq_tensor *amax,
                                      const lq_grouped_quant_max_options *options, lq_error *error);

typedef struct lq_anti_quant_options {
    size_t struct_size;
    bool sqrt_mode; /* s = scale * scale instead of s = scale */
} lq_anti_quant_options;

#define LQ_ANTI_QUANT_DEFAULTS {sizeof(lq_anti_quant_options), false}

/* Ascend's AscendAntiQuantV2: y = (x + offset) * s. x is int8, int4, e4m3, e5m2 or hif8, and y is
 * float with its shape. scale is f32 or bf16; the optional offset has scale's type and shape. An
 * 8-bit float x needs an f32 scale and no sqrt_mode.
 *
 * A 1-D scale has one value, one per column (x[-1]) or else one per row (x[-2]). Otherwise it has
 * x's rank, with every axis 1 except that one of the last two may match x. */
LQ_API lq_status lq_anti_quant(const lq_context *context, const lq_tensor *x,
                               const lq_tensor *scale, const lq_tensor *offset, const lq_tensor *y,
                               const lq_anti_quant_options *options, lq_error *error);

typedef struct lq_quant_options {
    size_t struct_size;
    lq_round_mode round_mode;
    bool sqrt_mode;
} lq_quant_options;

#define LQ_QUANT_DEFAULTS {sizeof(lq_quant_options), LQ_ROUND_DEFAULT, false}

/* The inverse of lq_anti_quant: y = encode(x * (1 / s) - offset), from float to int8, int4, e4m3,
 * e5m2 or hif8. Every format takes both scale types and sqrt_mode. */
LQ_API lq_status lq_quant(const lq_context *context, const lq_tensor *x, const lq_tensor *scale,
                          const lq_tensor *offset, const lq_tensor *y,
                          const lq_quant_options *options, lq_error *error);

/* ---- AMCT's simulation operators ----------------------------------------------------------- */

/* These simulate integer inference in T, which is f16, f32 or f64. f16 computes in f32 and narrows
 * once; f64 computes in f64. y has x's shape, and x's type unless x is int8. */

typedef struct lq_amct_quant_options {
    size_t struct_size;
    lq_type dst_type;   /* the simulated type: int8, or int4 for b = 4 */
    int32_t quant_bits; /* b for int8: 2 to 16 */
} lq_amct_quant_options;

#define LQ_AMCT_QUANT_DEFAULTS {sizeof(lq_amct_quant_options), LQ_INT8, 8}

/* AscendQuant: y = clamp(round(x * scale) + offset, -2^(b-1), 2^(b-1) - 1) - offset, with ties
 * away from zero. NaN passes through. */
LQ_API lq_status lq_amct_quant(const lq_context *context, const lq_tensor *x, float scale,
                               float offset, const lq_tensor *y,
                               const lq_amct_quant_options *options, lq_error *error);

typedef struct lq_amct_weight_quant_options {
    size_t struct_size;
    lq_type dst_type; /* int8 or int4; changes nothing */
} lq_amct_weight_quant_options;

#define LQ_AMCT_WEIGHT_QUANT_DEFAULTS {sizeof(lq_amct_weight_quant_options), LQ_INT8}

/* AscendWeightQuant: y = x - offset_w. Both are int8, and offset_w is shaped like lq_anti_quant's
 * scale. Messages call y's type `out_type`. */
LQ_API lq_status lq_amct_weight_quant(const lq_context *context, const lq_tensor *x,
                                      const lq_tensor *offset_w, const lq_tensor *y,
                                      const lq_amct_weight_quant_options *options, lq_error *error);

/* AscendAntiQuant: y = x * scale. offset changes nothing: lq_amct_quant has taken it out. */
LQ_API lq_status lq_amct_anti_quant(const lq_context *context, const lq_tensor *x, float scale,
                                    float offset, const lq_tensor *y, lq_error *error);

typedef enum lq_data_format {
    LQ_NHWC = 0, /* channels on the last axis */
    LQ_NCHW      /* channels on axis 1 */
} lq_data_format;

typedef struct lq_amct_dequant_options {
    size_t struct_size;
    int64_t ksize[2]; /* positive */
    lq_data_format data_format;
} lq_amct_dequant_options;

#define LQ_AMCT_DEQUANT_DEFAULTS {sizeof(lq_amct_dequant_options), {1, 1}, LQ_NHWC}

/* AscendDequant. deq_scale is 1-D uint64, with one word or one per channel, each holding a scale s
 * and a shift n of at most 16. With A = ksize[0] * ksize[1]:
 *
 *     t = x * A;  if n > 0: t = clamp(floor(t / 2^n), -32768, 32767);  y = t * s * 2^n / A */
LQ_API lq_status lq_amct_dequant(const lq_context *context, const lq_tensor *x,
                                 const lq_tensor *deq_scale, const lq_tensor *y,
                                 const lq_amct_dequant_options *options, lq_error *error);

/* A deq_scale word: the scale's bits in 31..0 and the shift in 39..32. */
LQ_API uint64_t lq_amct_deq_scale(float scale, uint8_t shift);

/* ---- FlatQuant ----------------------------------------------------------------------------- */

/* For each token k of float x [K, M, N], z = P1 * (x[k] * P2) in f32. kronecker_p1 is [M, M] and
 * the optional kronecker_p2 is [N, N], both in x's type. Sums run in ascending order with fused
 * multiply-add, so AVX2, AVX-512 and NEON agree to the byte; the portable back end may not fuse. */

#define LQ_FLAT_MAX_SIDE 256 /* the largest M and N */

typedef struct lq_flat_options {
    size_t struct_size;
    float clip_ratio;   /* int4 only: in (0, 1] */
    float dst_type_max; /* e2m1 only: 0, or 6 to 12, as in lq_mx_quant */
    bool p1_transposed; /* kronecker_p1 holds P1's transpose, as checkpoints do (`left_trans`) */
    /* Optional f32 [M*N], which first multiplies each token's elements. It is not packed with the
     * factors, so give it in each call. */
    const lq_tensor *channel_scale;
} lq_flat_options;

#define LQ_FLAT_DEFAULTS {sizeof(lq_flat_options), 1, 0, false, NULL}

/* The workspace that the calls below need, whatever the number of tokens. It grows with the
 * context's threads. 0 if m, n or the context is invalid. */
LQ_API size_t lq_flat_workspace_size(const lq_context *context, int64_t m, int64_t n);

/* Ascend's FlatQuant. y's type selects the output:
 *
 * int4: scale[k] = amax(z) / (7 / clip_ratio) and y = encode0(z / scale[k]). y is [K, M, N] and
 *       scale is f32 [K].
 * e2m1: lq_mx_quant of z flattened. y is [K, M*N] and scale is e8m0 [K, ceil(M*N/64), 2], whose
 *       spare last byte is 0. */
LQ_API lq_status lq_flat_quant(const lq_context *context, const lq_tensor *x,
                               const lq_tensor *kronecker_p1, const lq_tensor *kronecker_p2,
                               const lq_tensor *y, const lq_tensor *scale, lq_buffer workspace,
                               const lq_flat_options *options, lq_error *error);

/* Makes *y and *scale views, without data, of lq_flat_quant's outputs for x. */
LQ_API lq_status lq_flat_quant_shapes(const lq_tensor *x, lq_type dst_type, lq_tensor *y,
                                      lq_tensor *scale, lq_error *error);

/* The transform alone: y = z, as any float [K, M, N]. It folds inverse factors into weights. */
LQ_API lq_status lq_flat_transform(const lq_context *context, const lq_tensor *x,
                                   const lq_tensor *kronecker_p1, const lq_tensor *kronecker_p2,
                                   const lq_tensor *y, lq_buffer workspace,
                                   const lq_flat_options *options, lq_error *error);

/* The size of a buffer for lq_flat_pack; 0 if m or n is invalid. */
LQ_API size_t lq_flat_packed_size(int64_t m, int64_t n);

/* Packs the factors once, so that the two calls below need no set-up. The buffer may be copied and
 * shared by threads. It is no file format: only this version and back end accept it. */
LQ_API lq_status lq_flat_pack(const lq_context *context, const lq_tensor *kronecker_p1,
                              const lq_tensor *kronecker_p2, lq_buffer packed,
                              const lq_flat_options *options, lq_error *error);

/* lq_flat_quant and lq_flat_transform with packed factors. x may be any float. */
LQ_API lq_status lq_flat_quant_packed(const lq_context *context, const lq_tensor *x,
                                      lq_buffer packed, const lq_tensor *y, const lq_tensor *scale,
                                      lq_buffer workspace, const lq_flat_options *options,
                                      lq_error *error);
LQ_API lq_status lq_flat_transform_packed(const lq_context *context, const lq_tensor *x,
                                          lq_buffer packed, const lq_tensor *y, lq_buffer workspace,
                                          const lq_flat_options *options, lq_error *error);

/* ---- Weights ------------------------------------------------------------------------------- */

/* A quantised weight, whose values are (code * scale + shift) * tensor_scale. A part that it lacks
 * has the type LQ_NO_TYPE, and its step is skipped. Messages call the parts w, w_scale, w_shift and
 * w_tensor_scale. */
typedef struct lq_weight {
    size_t struct_size;
    /* [N, K], or [G, N, K] for G experts. They are e2m1, int4, int8, e4m3, e5m2 or hif8; or, without
     * a scale, bf16, f16 or a GGUF type. */
    lq_tensor codes;
    lq_tensor scale;        /* float, e8m0 or e4m3, of any sign; shaped by lq_block_scale_shape */
    lq_tensor shift;        /* optional: float, shaped like the scale */
    lq_tensor tensor_scale; /* optional: f32 [1], or 1-D with a value for each row of codes */
    int64_t row_block_size; /* 0 is the whole axis, in both */
    int64_t col_block_size; /* even for int4 and e2m1 */
} lq_weight;

#define LQ_NO_TENSOR {NULL, LQ_NO_TYPE, 0, {0}, 0}
#define LQ_WEIGHT_DEFAULTS \
    {sizeof(lq_weight), LQ_NO_TENSOR, LQ_NO_TENSOR, LQ_NO_TENSOR, LQ_NO_TENSOR, 1, 128}

/* Writes the weight's values to y, which is float and has the shape of the codes. */
LQ_API lq_status lq_weight_decode(const lq_context *context, const lq_weight *w, const lq_tensor *y,
                                  lq_error *error);

/* Writes the weight's codes from float x, which has their shape, and from its other parts:
 *
 *     code = encode0((x - shift * tensor_scale) / (scale * tensor_scale))
 *
 * So the scales that lq_block_quant, lq_mx_quant or lq_nv_quant found give the codes that it gave.
 * The codes must be of a type that takes a scale. */
LQ_API lq_status lq_weight_encode(const lq_context *context, const lq_tensor *x, const lq_weight *w,
                                  lq_error *error);

/* The workspace that lq_feedback_quant needs for rows of `cols` columns. It grows with the context's
 * threads. 0 if cols or the context is invalid. */
LQ_API size_t lq_feedback_workspace_size(const lq_context *context, int64_t cols);

/* Quantises a layer's weights x, float [N, K], and feeds each column's rounding error into the columns
 * that are still to be rounded, as GPTQ does. It writes w's codes and scales, which are one of:
 *
 *     int4 with float scales
 *     e2m1 with e4m3 scales and an optional tensor_scale [1], which is read (NVFP4)
 *     e2m1 with e8m0 scales (MXFP4)
 *     q4_k or q6_k, whose blocks here are their runs of 32 and 16
 *
 * A block has one row, and its width is a multiple of 16, up to 256, that divides K. For int4,
 * col_block_size may also be 0 if 16 divides K: each row then keeps its f32 scale, which is read. The
 * optional `order`, int32 [K], lists the columns as they are to be taken, a whole block at a time.
 * With j and k counting in that order, and q for the decoded codes, column j is rounded from its target
 *
 *     t[j] = x[j] + the sum over k < j of (x[k] - q[k]) * factor[j][k]
 *
 * Each block tries several scales, and keeps the one with the least sum of factor[j][j] * (t[j] -
 * q[j])^2. If the inputs' second moments are U * D * transpose(U), for a unit upper triangular U, then
 * `factor`, f32 [K, K], is transpose(U) with D on its diagonal. x and factor must be finite. Unless a
 * sum overflows, the bytes are the same on every back end but the portable one. */
LQ_API lq_status lq_feedback_quant(const lq_context *context, const lq_tensor *x,
                                   const lq_tensor *factor, const lq_tensor *order,
                                   const lq_weight *w, lq_buffer workspace, lq_error *error);

/* ---- The linear layer ---------------------------------------------------------------------- */

/* An engine packs a layer's weights once, and then multiplies by them many times:
 *
 *     lq_buffer packed = {NULL, lq_linear_packed_size(NULL, &w, &scale, NULL, NULL, NULL, NULL)};
 *     packed.data = malloc(packed.size);
 *     lq_linear_pack(NULL, &w, &scale, NULL, NULL, packed, NULL, &error);
 *     ...
 *     lq_linear(NULL, &x, NULL, packed, &bias, NULL, &y, workspace, NULL, &error);
 *
 * The four tensors are the parts of an lq_weight. Only int4 and int8 may have a w_shift here. */

typedef struct lq_linear_pack_options {
    size_t struct_size;
    int64_t w_row_block_size; /* 0 is the whole axis, in both */
    int64_t w_col_block_size; /* 0, 16 or a multiple of 32 */
    /* To pack expert by expert, give their total as `experts`. The tensors then hold one or more of
     * them, from `first_expert` on. Such calls may fill one buffer at the same time. */
    int64_t experts, first_expert;
    /* Likewise for a range of each matrix's `rows`. It starts at a multiple of LQ_LINEAR_ROW_STEP
     * and of w_row_block_size, and ends at one or with the matrix. Pack every row before use. */
    int64_t rows, first_row;
    /* With int4 or int8 here, w is any float and has no w_scale. It is quantised as it is packed,
     * with bf16 scales for blocks of 1 x 16, 32, 64 or 128. int4's scales are searched. */
    lq_type quantize_to;
} lq_linear_pack_options;

#define LQ_LINEAR_PACK_DEFAULTS {sizeof(lq_linear_pack_options), 1, 128, 0, 0, 0, 0, LQ_NO_TYPE}
#define LQ_LINEAR_ROW_STEP 32

/* The size of a buffer for lq_linear_pack, or 0 with an error. The tensors need no data. */
LQ_API size_t lq_linear_packed_size(const lq_context *context, const lq_tensor *w,
                                    const lq_tensor *w_scale, const lq_tensor *w_shift,
                                    const lq_tensor *w_tensor_scale,
                                    const lq_linear_pack_options *options, lq_error *error);

/* Rearranges the weights for lq_linear. The buffer may be copied and shared by threads, and is read
 * fastest when it is aligned to 64 bytes. It is no file format: only this version and back end
 * accept it. */
LQ_API lq_status lq_linear_pack(const lq_context *context, const lq_tensor *w,
                                const lq_tensor *w_scale, const lq_tensor *w_shift,
                                const lq_tensor *w_tensor_scale, lq_buffer packed,
                                const lq_linear_pack_options *options, lq_error *error);

typedef struct lq_linear_unpack_options {
    size_t struct_size;
    int64_t first_expert;
    int64_t first_row; /* a multiple of w_row_block_size */
} lq_linear_unpack_options;

#define LQ_LINEAR_UNPACK_DEFAULTS {sizeof(lq_linear_unpack_options), 0, 0}

/* Gives back the bytes that were packed, so that a program need not keep both forms. w's shape says
 * how many experts and rows are wanted, and the other outputs are optional. */
LQ_API lq_status lq_linear_unpack(const lq_context *context, lq_buffer packed, const lq_tensor *w,
                                  const lq_tensor *w_scale, const lq_tensor *w_shift,
                                  const lq_tensor *w_tensor_scale,
                                  const lq_linear_unpack_options *options, lq_error *error);

typedef struct lq_linear_options {
    size_t struct_size;
    int64_t x_col_block_size; /* 0 for the whole row, or a multiple of 32 */
    bool precise; /* x's error is at most 2^-15 of its block's amax, but the call is slower */
} lq_linear_options;

#define LQ_LINEAR_DEFAULTS {sizeof(lq_linear_options), 32, false}

/* The workspace that lq_linear needs, or 0 with an error. It is enough for fewer rows of x too, and
 * grows with the context's threads. x and the optional expert_ids need no data. */
LQ_API size_t lq_linear_workspace_size(const lq_context *context, const lq_tensor *x,
                                       lq_buffer packed, const lq_tensor *expert_ids,
                                       const lq_linear_options *options, lq_error *error);

/* y = x * transpose(w) + bias, as any float [..., N].
 *
 * x [..., K] is float with a NULL x_scale. Or it is int8, int4 or e2m1, with x_scale (float or
 * e8m0) in 1 x x_col_block_size blocks, as lq_block_quant and lq_flat_quant give them. With int4,
 * int8, e2m1 or GGUF weights, a float x is first quantised to int8 in such blocks, unless `precise`.
 *
 * The optional bias is float [N], or [G, N] for experts. These need expert_ids, int32 or int64
 * [M, E], which names E experts for each row. x is then [M, K] or [M, E, K], and y is [M, E, N].
 * The id -1 gives zeros.
 *
 * Before narrowing, y is within (K + 8) * 2^-24 * (|x| * transpose(|w|) + |bias|) of the exact
 * result, unless a step underflows or that product overflows. A NaN or infinity makes the outputs
 * that depend on it non-finite, and no others. A row of y has the same bytes alone, in any batch
 * and at any thread count; with integer, e2m1 and GGUF weights, also on every back end but the portable
 * one. */
LQ_API lq_status lq_linear(const lq_context *context, const lq_tensor *x, const lq_tensor *x_scale,
                           lq_buffer packed, const lq_tensor *bias, const lq_tensor *expert_ids,
                           const lq_tensor *y, lq_buffer workspace,
                           const lq_linear_options *options, lq_error *error);

/* ---- Products with weights as they are stored ---------------------------------------------- */

typedef struct lq_matmul_options {
    size_t struct_size;
    int64_t a_col_block_size; /* 0 is the whole axis, in all three */
    int64_t w_row_block_size;
    int64_t w_col_block_size;
} lq_matmul_options;

#define LQ_MATMUL_DEFAULTS {sizeof(lq_matmul_options), 0, 1, 128}

/* The workspace that lq_matmul needs: a fixed amount for each of the context's threads, whatever
 * the shapes. 0 if the context is invalid. */
LQ_API size_t lq_matmul_workspace_size(const lq_context *context);

/* y = a * transpose(w), as f32 [M, N], reading w as checkpoints store it.
 *
 * a [M, K] is float with a NULL a_scale, or quantised with a_scale in 1 x a_col_block_size blocks.
 * w [N, K] and w_scale are in any layout that lq_block_dequant reads. With the optional group_list
 * [G] of ends over M, w is [G, N, K] and each group of rows uses its own matrix.
 *
 * y is within (K + 8) * 2^-24 * (|a| * transpose(|w|)) of the exact product, unless a step
 * underflows or that product overflows. It may differ between back ends, but not between thread
 * counts. A NaN or infinity makes every output that depends on it non-finite. */
LQ_API lq_status lq_matmul(const lq_context *context, const lq_tensor *a, const lq_tensor *a_scale,
                           const lq_tensor *w, const lq_tensor *w_scale,
                           const lq_tensor *group_list, const lq_tensor *y, lq_buffer workspace,
                           const lq_matmul_options *options, lq_error *error);

/* ---- Attention ----------------------------------------------------------------------------- */

/* A view with a stride for each axis, like a tensor of ggml or PyTorch. A stride of 0 repeats an
 * input along its axis. The last axis has no gaps and its stride is not used, except in scales. */
typedef struct lq_strided {
    void *data;
    lq_type type;
    int32_t rank;       /* 1 to 4 */
    int64_t shape[4];   /* in elements */
    int64_t strides[4]; /* in bytes; not negative */
} lq_strided;

/* The same elements as `tensor`. If that is invalid or has over four axes, the strides are -1. */
LQ_API lq_strided lq_strided_view(lq_tensor tensor);

#define LQ_MAX_HEAD_SIZE 1024

/* A cell is one cached position. All of these tensors are optional. */
typedef struct lq_attention_options {
    size_t struct_size;
    /* f32 [S, G], for a cache in int8, e4m3 or hif8: what lq_block_quant gives for whole rows. */
    const lq_strided *k_scale, *v_scale;
    /* int32 [C]: the cells to use, in this order. A negative one is closed. Without it, C is S. */
    const lq_strided *cells;
    const lq_strided *mask;  /* float [T, C], added to the scores; -infinity closes a cell */
    const lq_strided *sinks; /* f32 [H] */
    float scale;             /* 0 is 1 / sqrt(D) */
    float soft_cap;          /* 0 is off */
    bool causal;             /* also closes, for token t, the entries after number C - T + t */
} lq_attention_options;

#define LQ_ATTENTION_DEFAULTS \
    {sizeof(lq_attention_options), NULL, NULL, NULL, NULL, NULL, 0, 0, false}

/* The workspace that lq_attention needs, or 0 with an error. It grows with the context's threads
 * and the heads' sizes, but is enough for any number of sequences, tokens, heads and cells. */
LQ_API size_t lq_attention_workspace_size(const lq_context *context, int64_t k_head_size,
                                          int64_t v_head_size, lq_error *error);

/* Scaled dot-product attention, over a cache that is read where it lies:
 *
 *     score = scale * (q . k);  with a cap, soft_cap * tanh(score / soft_cap);  then + mask
 *     y = sum(exp(score) * v) / (sum(exp(score)) + exp(sink)),  over the open cells
 *
 * q is float [T, H, D], and y is float [T, H, Dv]. k is [S, G, D] and v is [S, G, Dv], each float,
 * q8_0, q4_0, int8, e4m3 or hif8. G divides H, and query head h uses cache head h / (H / G). D and
 * Dv are multiples of 8. For a batch of sequences, every tensor but `sinks` has a first axis B.
 *
 * A token with no open cell gets zeros, and a closed cell has no effect, whatever it holds. A NaN
 * or infinity in q or in an open cell turns the rows of y that depend on it into NaN.
 *
 * The products run in 16-bit integers, which costs about as much accuracy as a cache in f16. A
 * token's result has the same bytes alone, in any batch, at any thread count and on every back end
 * but the portable one. Closed cells after its last open one don't change them either. */
LQ_API lq_status lq_attention(const lq_context *context, const lq_strided *q, const lq_strided *k,
                              const lq_strided *v, const lq_strided *y, lq_buffer workspace,
                              const lq_attention_options *options, lq_error *error);

#ifdef __cplusplus
}
#endif

#endif
