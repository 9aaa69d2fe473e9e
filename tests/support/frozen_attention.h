/* Seeded calls of attention. suites/digests.c records them, so no draw here may change. */
#ifndef TESTS_FROZEN_ATTENTION_H
#define TESTS_FROZEN_ATTENTION_H

#include "support/call.h"

#define CACHE_TYPES LQ_F32, LQ_F16, LQ_BF16, LQ_Q8_0, LQ_Q4_0, LQ_INT8, LQ_E4M3, LQ_HIF8

/* Gives the call a k or v of that shape and type, with rows of about unit size. */
void add_cache(call *c, slot s, lq_type type, lq_tensor shape);

/* Ordinary data of those sizes, with no options. `sequences` is 0 for tensors without that axis. */
call ordinary_attention(attention_sizes n, int64_t k_size, int64_t v_size, lq_type k_type,
                        lq_type v_type);

/* Any types and options, and now and then a NaN. Each head's size is a multiple of 8. */
call random_attention(attention_sizes n, int64_t k_size, int64_t v_size);

/* The same, in any sizes that have about `elements` in k. For 0, some axis is empty. */
call frozen_attention(int64_t elements);

#endif
