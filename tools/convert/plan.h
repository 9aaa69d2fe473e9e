/* What a conversion will do with one model. Other files of this folder fill it in, step by step:
 * experts.c lists the entries, choose.c gives the verdicts, and importance.c and global_scales.c
 * add what the 4-bit schemes need. */
#ifndef LANEQUANT_PLAN_H
#define LANEQUANT_PLAN_H

#include "checkpoints/weights.h"
#include "options.h"

/* Whether a weight gets quantised, or why not. */
typedef enum verdict {
    DEQUANTISING,
    CHOSEN,
    NOT_A_MATRIX,
    NOT_FLOAT,
    SKIPPED,
    NOT_IN_ONLY,
    SENSITIVE,
    NOT_LINEAR,
    OUTSIDE_BLOCKS,
    STACKED,
    CUSTOM_LAYER,
    READ_DIRECTLY,
    REARRANGED,
    UNDIVIDED,
    UNPACKABLE,
    FUSED
} verdict;

/* Why a weight is not chosen, in words; "" if that needs no saying. */
const char *explain(verdict reached);

/* Where one expert's matrix lies in a stack, which is a tensor that holds all of a layer's. */
typedef struct slice {
    grid stack, expert;
    int64_t matrix, first_row; /* the row counts in the expert's own direction */
    bool transposed;           /* the stack holds the matrix's transpose */
    bool joins;                /* the output has the stack, and not the input */
} slice;

/* One weight of the output, or one expert's part of a stack. */
typedef struct entry {
    char *name; /* the source's, unless there is a slice */
    const weight *source;
    slice *slice;
    verdict verdict;
    float global_scale;       /* NVFP4's, which divides */
    const stored *importance; /* or NULL */
} entry;

/* A view without data that has the output's shape, and the source's type. */
lq_tensor entry_view(const entry *e);
/* Whether an earlier entry has begun the same tensor of the output. */
bool continues_stack(const entry *e);

typedef struct plan {
    const options *given;
    const scheme *scheme; /* NULL when dequantising */
    char *folder;         /* "", or "unet/" for a model in a pipeline */
    checkpoint model;
    weights weights;
    json_t *model_types; /* its keys are those of the config, and of its parts */
    entry *entries;
    size_t count, chosen;
    block block;
    bool for_loaders;   /* engines will load the output, so their needs count */
    lq_type float_type; /* of decoded weights: --dtype, or when quantising the model's own */
} plan;

/* Opens the model in that folder of the command's input, or dies. */
void plan_open(plan *p, const options *given, const scheme *target, const char *folder);
void plan_close(plan *p);
/* Whether the model, or a part of it, has a type that matches one of the shell patterns. */
bool has_model_type(const plan *p, const char *const *patterns);
/* The type that config.json gives for the model's numbers, or LQ_NO_TYPE. */
lq_type configured_type(const json_t *config);
/* Gives config.json that type. Only with `add` does a config that has none gain one. */
void set_configured_type(json_t *config, lq_type type, bool add);

#endif
