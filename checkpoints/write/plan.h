/* What a conversion will do with one model. The command and Python take the same steps:
 *
 *     plan_start(&p, &asked, &model, &weights, &why)
 *     list_entries(&p, &why)                           experts.h: the output's weights
 *     choose_weights(&p, &why)                         choose.h: which of them get quantised
 *     write_model(&p, &out, fill, state, &why)         shards.h: writes them, and the configs
 */
#ifndef LANEQUANT_PLAN_H
#define LANEQUANT_PLAN_H

#include "checkpoints/weights.h"
#include "checkpoints/write/schemes.h"

/* Of a tensor in a model that is quantised, so that names made from it fit a short_text. */
enum { MAX_NAME_BYTES = 500 };

/* Whether a weight gets quantised, or why not. `explain` puts each in words. */
typedef enum verdict {
    DEQUANTISING, /* nothing in this model is to be quantised */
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
enum { VERDICT_COUNT = FUSED + 1 };

/* Why a weight is not chosen, in words; "" if that needs no saying. */
const char *explain(verdict reached);

/* A stack is a tensor of rank 3 that holds the same matrices of all of a layer's experts. A
 * conversion may split one into separate weights, or join those into one. A slice says where one
 * expert's matrix lies in the stack. */
typedef struct slice {
    grid stack, expert;        /* the shapes of both */
    int64_t matrix, first_row; /* the row is counted before any transposing */
    bool transposed;           /* the stack holds the matrix's transpose */
    bool joins;                /* the stack is in the output, not in the input */
} slice;

/* One weight of the output, or one expert's part of a stack. */
typedef struct entry {
    char *name; /* the source's, unless there is a slice */
    const weight *source;
    slice *slice; /* NULL unless a stack is split or joined */
    verdict verdict;
    bool stays_float; /* the caller may set this, to skip it as a pattern would */
    /* Each set is known by the index of its first entry. */
    uint32_t input_set;       /* layers that are known to have one input */
    uint32_t scale_set;       /* layers that an engine might join, which share a tensor scale */
    float tensor_scale;       /* for nvfp4 */
    const stored *importance; /* or NULL */
} entry;

/* A view without data that has the output's shape, and the source's type. */
lq_tensor entry_view(const entry *e);
/* Whether an earlier entry has begun the same tensor of the output. */
bool continues_stack(const entry *e);

typedef struct plan {
    const request *asked;
    const scheme *scheme; /* NULL when dequantising */
    const char *folder;   /* "", or "unet/" for a model in a pipeline */
    const checkpoint *model;
    const weights *weights;
    json_t *model_types; /* the set of every model_type in the config, such as "llama" */
    entry *entries;
    size_t count, chosen; /* of all entries, and of those to quantise */
    block block;
    bool for_loaders;      /* transformers or vLLM will load the output: see loaders.h */
    lq_type float_type;    /* of decoded weights: as asked, or when quantising the model's own */
    int64_t bytes_written; /* of tensors' data, once it is carried out */
} plan;

/* The arguments outlive the plan. The caller frees it, whether or not this succeeds. */
bool plan_start(plan *p, const request *asked, const checkpoint *model, const weights *all,
                problem *why);
void plan_free(plan *p);
/* Whether the model, or a part of it, has a type that matches one of the shell patterns. */
bool has_model_type(const plan *p, const char *const *patterns);
/* Changes the float type that config.json gives. If it gives none, `add` makes it do so. */
bool set_configured_type(json_t *config, lq_type type, bool add, problem *why);

#endif
