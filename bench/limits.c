/* What the hardware allows: passes that only move a job's bytes, and loops that only multiply and
 * add. Compiled once per instruction set. */
#include "attention.h"
#include "rivals.h"

#include <string.h>

/* The bytes in a vector, and how many chains of multiply-adds fit in the registers. */
#if defined(__AVX512F__)
enum { VECTOR = 64, CHAINS = 24 };
#define VPDPWSSD "vpdpwssd"
#elif defined(__AVX2__)
#define VPDPWSSD "%{vex%} vpdpwssd"
enum { VECTOR = 32, CHAINS = 14 };
#elif defined(__x86_64__)
enum { VECTOR = 16, CHAINS = 14 };
#else
enum { VECTOR = 16, CHAINS = 24 };
#endif

#ifdef __x86_64__
#include <immintrin.h>
#endif

typedef uint32_t words __attribute__((vector_size(VECTOR), may_alias));
typedef float floats __attribute__((vector_size(VECTOR)));

enum { LINE = 64, PAGE = 4096 };

/* Results go here, so that the compiler keeps the work. */
static _Thread_local volatile words sink;

SPECIALISED void store_line(char *line, words value, bool non_temporal) {
    for (words *at = (words *)line; at < (words *)(line + LINE); at++) {
        if (!non_temporal) {
            *at = value;
            continue;
        }
#if defined(__AVX512F__)
        _mm512_stream_si512((void *)at, (__m512i)value);
#elif defined(__AVX2__)
        _mm256_stream_si256((__m256i *)at, (__m256i)value);
#elif defined(__x86_64__)
        _mm_stream_si128((__m128i *)at, (__m128i)value);
#elif defined(__aarch64__)
        __asm__ volatile("stnp %q1, %q1, [%0]" : : "r"(at++), "w"(value) : "memory");
#else
        *at = value;
#endif
    }
}

typedef struct stream_method {
    int streams;  /* places that are read and written in turn */
    int prefetch; /* bytes ahead, or 0 */
    bool non_temporal;
    bool fans; /* prefetch a line of each of eight pages in turn, which suits Intel's cores */
} stream_method;

/* The same order as the library's, in simd/cache.h. A pass that computes nothing needs a longer lead. */
SPECIALISED void prefetch_fan(const char *reader) {
    const int inside = (int)((uintptr_t)reader % PAGE);
    if (inside % (8 * LINE) >= LINE) return;
#pragma GCC unroll 8
    for (int i = 1; i <= 8; i++)
        __builtin_prefetch(reader + (PAGE - inside + inside / 8 + i * (PAGE - PAGE / 8)));
}

/* Each step reads `in` cache lines and writes `out`. The streams divide the steps among them, and
 * lie an odd number of steps apart so that they don't share cache sets. */
SPECIALISED void stream(const char *x, char *y, int64_t steps, int in, int out,
                        stream_method method) {
    int64_t length = method.streams == 1 ? steps : ((steps / method.streams - 1) | 1);
    words total = {0};
    for (int64_t step = 0; step < length; step++) {
#pragma GCC unroll 8
        for (int s = 0; s < method.streams; s++) {
            const char *from = x + (s * length + step) * in * LINE;
            words value = {0};
#pragma GCC unroll 32
            for (int at = 0; at < in * LINE; at += VECTOR) {
                if (method.prefetch && at % LINE == 0)
                    __builtin_prefetch(from + at + method.prefetch);
                if (method.fans && at % LINE == 0) prefetch_fan(from + at + 2 * PAGE);
                value |= *(const words *)(from + at);
            }
            if (!out) total |= value;
#pragma GCC unroll 8
            for (int line = 0; line < out; line++)
                store_line(y + ((s * length + step) * out + line) * LINE, value,
                           method.non_temporal);
        }
    }
    sink = total;
#ifdef __x86_64__
    if (method.non_temporal) _mm_sfence();
#endif
}

/* The first five methods use ordinary stores, so they are all that a pass without stores needs. */
enum { READ_METHODS = 5, STREAM_METHODS = 11 };

SPECIALISED void stream_by(int method, const char *x, char *y, int64_t steps, int in, int out) {
    switch (method) {
    case 0: stream(x, y, steps, in, out, (stream_method){1, 0, false, false}); break;
    case 1: stream(x, y, steps, in, out, (stream_method){1, 2 * PAGE, false, false}); break;
    case 2: stream(x, y, steps, in, out, (stream_method){4, 0, false, false}); break;
    case 3: stream(x, y, steps, in, out, (stream_method){4, PAGE / 2, false, false}); break;
    case 4: stream(x, y, steps, in, out, (stream_method){1, 2 * PAGE, false, true}); break;
    case 5: stream(x, y, steps, in, out, (stream_method){1, 0, true, false}); break;
    case 6: stream(x, y, steps, in, out, (stream_method){1, 2 * PAGE, true, false}); break;
    case 7: stream(x, y, steps, in, out, (stream_method){2, PAGE, true, false}); break;
    case 8: stream(x, y, steps, in, out, (stream_method){4, 0, true, false}); break;
    case 9: stream(x, y, steps, in, out, (stream_method){4, PAGE / 2, true, false}); break;
    default: stream(x, y, steps, in, out, (stream_method){1, 2 * PAGE, true, true}); break;
    }
}

/* What a pass reads and writes. `in` and `out` give only the ratio, in cache lines. */
typedef struct stream_plan {
    const char *x;
    char *y;
    int64_t x_bytes;
    int in, out;
} stream_plan;

/* A product's pass only reads the weights, and packing's is a copy. The last few cache lines are left
 * out, and so are the scales unless they are packed. That only makes the limit harder to reach. */
static stream_plan plan_stream(const bench_job *job, int64_t layer) {
    double x_bits = bits_per_element(job->x.type), y_bits = lq_type_bits(job->y.type);
    int64_t x_bytes = (int64_t)((double)(job->rows * job->cols) * x_bits / 8);
    switch (job->what.op) {
    case MATMUL: return (stream_plan){job->x.data, job->y.data, x_bytes, 4, 0};
    case LINEAR: {
        double share_used = (double)x_bytes / (double)lq_tensor_bytes(&job->x); /* of experts */
        return (stream_plan){job->packed.data, job->y.data,
                             (int64_t)((double)job->packed.size * share_used), 4, 0};
    }
    case ATTENTION:
        return (stream_plan){cache_part(&job->x, layer, 0).data, job->y.data, x_bytes, 4, 0};
    case LINEAR_PACK: return (stream_plan){job->x.data, job->packed.data, x_bytes, 1, 1};
    default: break;
    }
    if (is_gguf(job->x.type)) { /* as if its codes had 4 bits, or 2 */
        x_bits = x_bits < 4 ? 2 : 4;
        x_bytes = job->rows * job->cols * (int)x_bits / 8;
    }
    double unit = x_bits < y_bits ? x_bits : y_bits;
    return (stream_plan){job->x.data, job->y.data, x_bytes, (int)(x_bits / unit),
                         (int)(y_bits / unit)};
}

/* One thread's share of the pass. */
static void stream_share(const bench_job *job, stream_plan plan, int method, int share) {
    int in = plan.in, out = plan.out;
    int64_t steps = plan.x_bytes / in / LINE / job->context.threads;
    const char *x = plan.x + share * steps * in * LINE;
    char *y = plan.y + share * steps * out * LINE;
    /* Each ratio gets a loop of its own, in which it is a constant. */
    switch (in * 10 + out) {
    case 40: stream_by(method, x, y, steps, 4, 0); break;
    case 11: stream_by(method, x, y, steps, 1, 1); break;
    case 21: stream_by(method, x, y, steps, 2, 1); break;
    case 41: stream_by(method, x, y, steps, 4, 1); break;
    case 81: stream_by(method, x, y, steps, 8, 1); break;
    case 12: stream_by(method, x, y, steps, 1, 2); break;
    case 14: stream_by(method, x, y, steps, 1, 4); break;
    case 18: stream_by(method, x, y, steps, 1, 8); break;
    default: fail("%s: no streaming pass for these types", job->what.name);
    }
}

/* One thread's share of the job's arithmetic, in enough independent chains to hide the latency.
 * This file alone is built with contraction on, so the CPU fuses if it can. */
static void multiply_share(const bench_job *job) {
    volatile floats unknown; /* so that the compiler can't merge the chains */
    for (int lane = 0; lane < VECTOR / 4; lane++) unknown[lane] = 0x1.234568p-40f;
    floats factor = unknown, chains[CHAINS];
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++) chains[i] = unknown;
    int64_t steps = (int64_t)(job->flops * sizeof(float) / (2 * CHAINS * VECTOR));
    for (int64_t step = steps / job->context.threads; step > 0; step--) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++) chains[i] += chains[i] * factor;
    }
#pragma GCC unroll 24
    for (int i = 0; i < CHAINS; i++) sink = (words)chains[i];
}

#ifdef __AVX2__
/* The same for attention's products of 16-bit pairs: vpdpwssd, or two instructions without VNNI. */
SPECIALISED void multiply_pairs(const bench_job *job, bool has_vnni) {
    words pairs = sink, chains[CHAINS] = {0};
    int64_t steps = (int64_t)(job->flops / (CHAINS * VECTOR));
    for (int64_t step = steps / job->context.threads; step > 0; step--) {
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++) {
            words products;
            if (!has_vnni)
                __asm__ volatile("vpmaddwd %2, %2, %1\n\tvpaddd %1, %0, %0"
                                 : "+v"(chains[i]), "=&v"(products)
                                 : "v"(pairs));
            else
                __asm__ volatile(VPDPWSSD " %1, %1, %0" : "+v"(chains[i]) : "v"(pairs));
        }
    }
}
#endif

static void run_share(const bench_job *job, stream_plan plan, int method, int share) {
    if (job->flops == 0) stream_share(job, plan, method, share);
#ifdef __AVX2__
    else if (job->what.op == ATTENTION && strstr(lq_isa_extensions(job->context.isa), "vnni"))
        multiply_pairs(job, true);
    else if (job->what.op == ATTENTION)
        multiply_pairs(job, false);
#endif
    else
        multiply_share(job);
}

static void run_limit(const bench_job *job, int method) {
    int threads = job->context.threads;
    stream_plan plan = {.in = 1};
    if (job->flops == 0) plan = plan_stream(job, job->what.op == ATTENTION ? next_layer(job) : 0);
    if (threads == 1) {
        run_share(job, plan, method, 0);
        return;
    }
#pragma omp parallel for num_threads(threads)
    for (int share = 0; share < threads; share++) run_share(job, plan, method, share);
}

void PER_ISA(enter_limit)(bench_race *race, const bench_job *job) {
    int methods = job->flops > 0 ? 1 : is_product(job->what.op) ? READ_METHODS : STREAM_METHODS;
    race_enter(race, LIMIT, run_limit, methods);
}
