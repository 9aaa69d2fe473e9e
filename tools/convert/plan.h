/* What a conversion will do to each weight. */
#ifndef LANEQUANT_PLAN_H
#define LANEQUANT_PLAN_H

#include "model/weights.h"
#include "options.h"

/* A weight that is not chosen gets decoded if it has a scale, and copied if it has none. */
typedef enum verdict {
    CHOSEN, /* to be quantised */
    DEQUANTISING,
    NOT_A_MATRIX,
    NOT_FLOAT,
    SKIPPED,
    NOT_IN_ONLY,
    SENSITIVE,
    NOT_LINEAR,
    CONV1D,
    UNDIVIDED,
    UNPACKABLE,
    FUSED
} verdict;

/* Why a weight is not chosen, in words; "" if that needs no saying. */
const char *explain(verdict reached);

typedef struct plan {
    const options *given;
    const scheme *scheme; /* NULL when dequantising */
    checkpoint model;
    weights weights;
    verdict *verdicts; /* for each weight */
    size_t chosen;
    lq_type decoded_type;
} plan;

/* Fills in the verdicts, or dies if there is nothing to do. */
void choose_weights(plan *p);
/* The modules that loaders must not expect to be quantised. */
json_t *kept_modules(const plan *p);

#endif
