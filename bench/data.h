/* Memory for a job's tensors, and the seeded data in it. */
#ifndef BENCH_DATA_H
#define BENCH_DATA_H

#include <lanequant.h>

/* Allocations that are freed together. It starts as zeros. */
typedef struct bench_arena {
    void *allocations[32];
    int count;
} bench_arena;

void *arena_allocate(bench_arena *arena, int64_t bytes);
/* Returns the view with memory of its own. */
lq_tensor arena_tensor(bench_arena *arena, lq_tensor view);
void arena_free(bench_arena *arena);

uint32_t next_random(uint64_t *state);

/* Fills a tensor with mean + spread * (Gaussian noise). */
void fill_gaussian(const lq_tensor *tensor, float mean, float spread);
/* Fills a tensor of one of GGUF's types with random codes and ordinary scales. */
void fill_blocks(const lq_tensor *tensor);
/* Zeroes half of the runs of 128 elements, at random. */
void zero_random_runs(const lq_tensor *tensor);

#endif
