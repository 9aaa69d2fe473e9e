/* A layout is one quantiser's way of naming and arranging a weight's tensors.
 *
 * It has two small functions. `declare` runs once, and turns the model's config into the formats
 * that its weights may have. `recognise` runs for each tensor of codes, takes the tensors that
 * belong to it, and fills in an encoding. The helpers here do most of both, and are in
 * settings.c, parts.c and fitting.c. */
#ifndef LANEQUANT_LAYOUT_H
#define LANEQUANT_LAYOUT_H

#include "checkpoints/encoding.h"
#include "checkpoints/files/text.h"

typedef struct layout layout;

/* ---- What a model declares ----------------------------------------------------------------- */

typedef enum packing {
    AS_TYPED, /* the tensor's own type is that of the codes */
    IN_BYTES, /* U8 or I8 holds them */
    IN_WORDS  /* I32 holds them, unsigned */
} packing;

/* One kind of weight. A model may declare several, and each weight must fit exactly one. */
typedef struct format {
    block block;    /* a side of -1 is malformed */
    lq_type codes;  /* LQ_NO_TYPE is the tensor's own, if that is FP8, hif8 or 4 bits wide */
    lq_type scales; /* LQ_NO_TYPE is any float, and also e8m0 unless the codes are integers */
    packing packing;
    scale_order scale_order;
    bool asymmetric; /* it has zero points */
} format;

#define PER_TENSOR ((format){.block = {0, 0}})
#define PER_ROW ((format){.block = {1, 0}})
#define MXFP8 ((format){.block = {1, 32}, .scales = LQ_E8M0})
#define MXFP4 ((format){{1, 32}, LQ_E2M1, LQ_E8M0, .packing = IN_BYTES})
#define NVFP4 ((format){{1, 16}, LQ_E2M1, LQ_E4M3, .packing = IN_BYTES})

enum { MAX_FORMATS = 64 };

/* All that a model says about its quantisation. */
typedef struct declaration {
    const layout *layout;
    json_t *model_config; /* all of config.json, or NULL */
    json_t *config;       /* its quantization_config, or whatever stands for that, or NULL */
    const char *source;   /* the file that the config comes from */
    bool is_silent;       /* nothing is declared at all */
    bool in_header;       /* the config comes from a file's metadata */
    json_t *markers;      /* ComfyUI's, from the files' metadata, by layer; or NULL */
    const block *given;   /* the user's block size, which overrules the config's; or NULL */
    format formats[MAX_FORMATS];
    size_t format_count;

    /* What GPTQ and AWQ add. The last two say whether any layer's groups may be out of order, and
     * whether any may lack the tensor that orders them. */
    zero_order zero_order;
    bool allows_g_idx, allows_no_g_idx;
} declaration;

bool add_format(declaration *d, format added, problem *why);
/* A block's side, or a pair of them, from a config. Anything but a positive integer gives -1. */
int64_t side_from(const json_t *number);
block block_from(const json_t *pair);
/* Refuses a setting whose value we can't decode, and quotes it. */
bool refuse_setting(const json_t *object, const char *key, problem *why);
/* Accepts an absent setting, or a string in the list. */
bool check_setting(const json_t *object, const char *key, const char *const *known, problem *why);

/* ---- Recognising one weight ---------------------------------------------------------------- */

#define UNKNOWN_SCHEME "%s is quantised by an unknown scheme: "

/* A tensor that holds codes, and what has been found out about it. */
typedef struct candidate {
    const checkpoint *model;
    const declaration *declared;
    bool *claimed;   /* for each of model->by_name, whether it is a part of some weight */
    bool has_scales; /* whether there may be a scale anywhere in the model */
    problem *why;

    const stored *codes;
    char *name; /* the weight's; it starts as the tensor's, and may be shortened */
    encoding *e;
    bool fits_symmetric, fits_asymmetric; /* which kinds of format fit_formats found to fit */
} candidate;

/* For the weight "X.weight", these find "X.NAME" and "X.weightSUFFIX", or give NULL. */
const stored *find_sibling(const candidate *c, const char *name);
const stored *find_suffixed(const candidate *c, const char *suffix);
/* Makes a tensor, which may be NULL, part of the weight. Returns it. */
const stored *claim(const candidate *c, const stored *part);
/* Takes the suffix off the weight's name, if it has it. */
bool strip_suffix(candidate *c, const char *suffix);

/* Claims the weight's scale, by the usual names or the layout's own. Refuses if there is none. */
bool take_scale(candidate *c);
/* Finds the format that the codes and scale fit, and describes them by it. For codes in words,
 * e->cols must be set first. */
bool fit_formats(candidate *c, const format *formats, size_t count);
/* take_scale, then fit_formats with the declared formats: all that many layouts need. */
bool recognise_scaled(candidate *c);
/* Describes FP8 that has no scale. */
bool recognise_cast(candidate *c);

/* Each of these claims and checks a part, and puts it in the encoding. If the tensor scale
 * `divides` the weight, the encoding gets its reciprocal. */
bool take_tensor_scale(candidate *c, const char *suffix, bool divides);
bool take_channel_scale(candidate *c, const char *name);   /* optional */
bool take_groups(candidate *c, const stored *group_index); /* optional */
/* FlatQuant's factors under these names, with an optional clip_ratio and channel_scale. */
bool take_transform(candidate *c, const char *left, const char *right);

/* Refuses a part unless it has the shape. LQ_F32 stands for any float, and LQ_NO_TYPE for U8. */
bool check_part(const candidate *c, const stored *part, lq_type type, int rank,
                const int64_t *shape);
/* Whether each of a tensor's bytes has one value. */
bool holds_only(const stored *part, unsigned char byte, bool *result, problem *why);
/* These name the tensor of codes. The first gives its type and shape as the reason. */
bool refuse_codes(const candidate *c);
bool refuse_missing(const candidate *c, const char *part_name);

/* ---- The layouts --------------------------------------------------------------------------- */

struct layout {
    const char *name;
    const char *const *methods; /* the values of quant_method that select it, ending with NULL */
    const char *side_file;      /* a file that may hold its config instead */
    const char *scale_name;     /* its own name for "X.weight_scale", without the "X." */
    bool (*declare)(declaration *d, problem *why); /* optional */
    /* Optional: claims the tensors that its quantiser adds, and that the float model lacks. */
    bool (*claim_fillers)(const candidate *c);
    /* Optional: whether a weight is marked as this layout's, whatever the model declares. */
    bool (*marks)(const candidate *c);
    bool (*recognise)(candidate *c);
};

extern const layout auto_round_layout, awq_layout, comfy_layout, compressed_tensors_layout,
    described_layout, flatquant_layout, fp8_layout, gpt_oss_layout, gptq_layout, mistral_layout,
    modelopt_layout, own_layout, quark_layout, undeclared_layout;

/* Refuses a model from a quantiser whose layout we know, but can't read. */
bool check_not_foreign(const checkpoint *model, problem *why);

/* The metadata entry that holds ComfyUI's markers. */
#define MARKERS_KEY "_quantization_metadata"

#endif
