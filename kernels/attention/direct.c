/* The products of a few queries with the cache as it is stored. Only AVX-512 has the registers to
 * decode and multiply in one loop. */
#include "kernels/attention/scores.h"
#include "kernels/attention/values.h"

#define TYPES(X) X(LQ_F16) X(LQ_BF16) X(LQ_Q8_0) X(LQ_Q4_0) X(LQ_INT8) X(LQ_E4M3) X(LQ_HIF8)

#define DEFINE_PRODUCT(type)                                                                \
    static void multiply_##type(const lq_query_panel *panel, const lq_attention_step *step, \
                                const lq_stored_rows *rows, lq_role role,                   \
                                const lq_integer_rows *measured, lq_prefetcher *ahead) {    \
        const decoding d = decoding_of(rows, measured);                                     \
        if (role == ROLE_KEYS)                                                              \
            score_few_from(type, panel, step, &d, ahead);                                   \
        else                                                                                \
            add_few_from(type, panel, step, &d, ahead);                                     \
    }

#define ENTRY(type) [type] = multiply_##type,

TYPES(DEFINE_PRODUCT)

const lq_direct_kernel LQ_DESCRIPTORS = {"attention_direct_" LQ_TIER, {TYPES(ENTRY)}};
