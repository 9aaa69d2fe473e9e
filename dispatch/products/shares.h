/* How a product's outputs are shared among tasks. The work is a series of slices, each of which is
 * MOST_NR outputs of one segment of rows.
 *
 * The slices are cut into an even part for each task, and each part into shares of a half, a quarter
 * and so on. Task i starts with the first share of part i, which keeps a small layer in the same
 * core's cache. The other shares wait in a queue, the largest first, so that threads of different
 * speeds still end together. */
#ifndef LQ_DISPATCH_PRODUCTS_SHARES_H
#define LQ_DISPATCH_PRODUCTS_SHARES_H

#include "codecs/scalar.h"
#include "kernels/products/products.h"

enum { LEAST_SEGMENT_ROWS = 32 };

/* The most rows for a segment. Threads can't share one slice, so a layer of few outputs makes more
 * slices by cutting its rows finer. The result is `most`, or whole strips. */
static inline int64_t segment_rows(int64_t threads, int64_t outputs, int64_t rows, int64_t most) {
    enum { SLICES_PER_THREAD = 12 };
    const int64_t across = divide_up(outputs, MOST_NR);
    if (rows <= LEAST_SEGMENT_ROWS || across % threads == 0) return most;
    const int64_t segments = divide_up(SLICES_PER_THREAD * threads, across);
    return min_i64(max_i64(round_up(divide_up(rows, segments), MOST_MR), LEAST_SEGMENT_ROWS), most);
}

typedef struct lq_shares {
    int64_t slices, tasks;
    int per_part;
} lq_shares;

/* `work` is in multiply-adds. A task must outweigh waking its thread, and a share the cold start of
 * its streams. */
static inline lq_shares plan_shares(int64_t threads, int64_t slices, int64_t work) {
    enum { LEAST_IN_TASK = 1 << 18, LEAST_IN_SHARE = 1 << 22 };
    int64_t tasks = max_i64(min_i64(min_i64(work / LEAST_IN_TASK, threads), slices), 1);
    if (tasks < threads)
        tasks = divide_up(slices, divide_up(slices, tasks)); /* more would only wait */
    const int64_t most = tasks == 1 ? 1 : min_i64(work / tasks / LEAST_IN_SHARE, slices / tasks);
    return (lq_shares){slices, tasks, 64 - __builtin_clzll((uint64_t)most | 1)};
}

typedef struct lq_share {
    int64_t first, end;
} lq_share;

/* There are tasks * per_part of them. */
static inline lq_share share_at(const lq_shares *s, int64_t index) {
    const int64_t part = index % s->tasks, round = index / s->tasks, spare = s->slices % s->tasks;
    const int64_t size = s->slices / s->tasks + (part < spare);
    const int64_t end = (part + 1) * (s->slices / s->tasks) + min_i64(part + 1, spare);
    return (lq_share){end - (size >> round),
                      round + 1 < s->per_part ? end - (size >> round) / 2 : end};
}

#endif
