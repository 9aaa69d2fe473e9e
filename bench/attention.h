/* The jobs of attention: one layer of a model, whose last tokens see all the cells before them. */
#ifndef BENCH_ATTENTION_H
#define BENCH_ATTENTION_H

#include "job.h"

enum { QUERY_HEADS = 32 };

/* The job's rows and cols come in as the cells and the heads' size, or as 0. It fills
 *
 *     x, scale   [layers, 2, S, G, D] and [layers, 2, S, G]: the same k and v in each layer
 *     a, y       [T, H, D]
 *     mask       f16 [T, S]
 *
 * and then counts one layer's rows of k and v. */
void open_attention(bench_job *job);

/* From memory, each call takes the next layer, which no cache still holds. */
int64_t next_layer(const bench_job *job);

/* A layer's k (0) or v (1), of x or of `scale`. */
lq_tensor cache_part(const lq_tensor *all, int64_t layer, int part);

lq_status call_attention(const bench_job *job, lq_error *error);

#endif
