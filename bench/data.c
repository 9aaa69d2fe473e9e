#define _DEFAULT_SOURCE
#define _USE_MATH_DEFINES
#include "data.h"

#include "fail.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

enum { HUGE_PAGE = 2 << 20 };

/* Huge pages, which NumPy also asks for, make cache conflicts the same from run to run. Each buffer
 * starts at another place in its page, because a CPU stalls when the addresses of a load and a store
 * keep agreeing in their low bits. */
void *arena_allocate(bench_arena *arena, int64_t bytes) {
    size_t stagger = (size_t)arena->count * 1061 * 64 % HUGE_PAGE;
    size_t size = ((size_t)bytes + stagger + HUGE_PAGE) / HUGE_PAGE * HUGE_PAGE;
    char *memory = bytes < 0 ? NULL : malloc(size + HUGE_PAGE);
    if (!memory || arena->count == sizeof arena->allocations / sizeof *arena->allocations)
        fail("can't allocate %lld bytes", (long long)bytes);
    arena->allocations[arena->count++] = memory;
    memory += -(uintptr_t)memory % HUGE_PAGE; /* Windows has no aligned_alloc */
#ifdef MADV_HUGEPAGE
    madvise(memory, size, MADV_HUGEPAGE);
#endif
    return memory + stagger;
}

lq_tensor arena_tensor(bench_arena *arena, lq_tensor view) {
    int64_t bytes = lq_tensor_bytes(&view);
    if (bytes < 0) fail("the shape is too large, or odd where a type has 4 bits");
    view.data = arena_allocate(arena, bytes);
    return view;
}

void arena_free(bench_arena *arena) {
    while (arena->count) free(arena->allocations[--arena->count]);
}

uint32_t next_random(uint64_t *state) {
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*state >> 32);
}

/* Large tensors repeat this much noise. It is no multiple of a block, so their blocks differ. */
enum { NOISE_COUNT = (1 << 18) + 6 };

static const float *gaussian_noise(void) {
    static float noise[NOISE_COUNT];
    if (noise[0] != 0) return noise;
    uint64_t state = 1;
    for (int i = 0; i < NOISE_COUNT; i++) {
        double radius = sqrt(-2 * log((next_random(&state) + 0.5) * 0x1p-32));
        noise[i] = (float)(radius * cos(next_random(&state) * 0x1p-31 * M_PI));
    }
    return noise;
}

static void repeat_start(const lq_tensor *tensor, int64_t period) {
    for (int64_t done = period, bytes = lq_tensor_bytes(tensor); done < bytes; done += period)
        memcpy((char *)tensor->data + done, tensor->data,
               bytes - done < period ? bytes - done : period);
}

void fill_gaussian(const lq_tensor *tensor, float mean, float spread) {
    static float values[NOISE_COUNT];
    const float *noise = gaussian_noise();
    int64_t bytes = lq_tensor_bytes(tensor), bits = lq_type_bits(tensor->type);
    int64_t count = bytes * 8 / bits < NOISE_COUNT ? bytes * 8 / bits : NOISE_COUNT;
    for (int64_t i = 0; i < count; i++) values[i] = mean + spread * noise[i];

    lq_error error;
    if (tensor->type == LQ_F64)
        for (int64_t i = 0; i < count; i++) ((double *)tensor->data)[i] = values[i];
    else if (tensor->type == LQ_E8M0)
        for (int64_t i = 0; i < count; i++)
            ((uint8_t *)tensor->data)[i] = values[i] < 0x1p-127f ? 0 : 127 + ilogbf(values[i]);
    else if (lq_cast_array(values, LQ_F32, tensor->data, tensor->type, count, &error))
        fail("can't make %s data: %s", lq_type_name(tensor->type), error.message);

    repeat_start(tensor, count * bits / 8);
}

/* The FP4 types start each block with scales of one byte. In the others, any byte at an odd place
 * may be the high byte of an f16 factor. */
void fill_blocks(const lq_tensor *tensor) {
    int64_t bytes = lq_tensor_bytes(tensor), block = lq_type_block_bytes(tensor->type);
    int64_t period = bytes < 1021 * block ? bytes : 1021 * block;
    int scale_bytes = tensor->type == LQ_GGUF_MXFP4 ? 1 : tensor->type == LQ_GGUF_NVFP4 ? 4 : 0;
    uint64_t state = 4;
    for (int64_t at = 0; at < period; at++) {
        uint8_t byte = next_random(&state);
        if (at % block < scale_bytes) byte = 0x70 + byte % 8;
        if (!scale_bytes && at % 2) byte = (byte & 0x8F) | 0x20;
        ((uint8_t *)tensor->data)[at] = byte;
    }
    repeat_start(tensor, period);
}

void zero_random_runs(const lq_tensor *tensor) {
    int64_t bytes = lq_tensor_bytes(tensor), run = 128 * lq_type_bits(tensor->type) / 8;
    uint64_t state = 2;
    for (int64_t at = 0; at + run <= bytes; at += run)
        if (next_random(&state) >> 31) memset((char *)tensor->data + at, 0, run);
}
