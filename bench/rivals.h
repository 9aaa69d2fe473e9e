/* What the library races against: the hardware's limit, and the peers. */
#ifndef BENCH_RIVALS_H
#define BENCH_RIVALS_H

#include "fail.h"
#include "race.h"

/* Each of these enters the race if it can do the job on the job's back end. */
typedef void race_entry(bench_race *race, const bench_job *job);
race_entry enter_limit_baseline, enter_limit_avx2, enter_limit_avx512;
race_entry enter_plain_c_baseline, enter_plain_c_avx2, enter_plain_c_avx512;
race_entry enter_ggml, enter_highway, enter_libxsmm, enter_openblas;

/* For the files that are compiled once per instruction set, with -DBENCH_ISA=avx2 and so on. */
#define PER_ISA(name) JOIN_NAMES(name, BENCH_ISA)
#define JOIN_NAMES(name, isa) PASTE_NAMES(name, isa)
#define PASTE_NAMES(name, isa) name##_##isa

/* Inlined into each caller, so that its types and sizes become constants. */
#define SPECIALISED static inline __attribute__((always_inline))

static inline bool is_avx512(lq_isa isa) {
    return isa == LQ_ISA_AVX512 || isa == LQ_ISA_AVX512_BASE;
}
static inline bool is_avx2(lq_isa isa) { return isa == LQ_ISA_AVX2 || isa == LQ_ISA_AVX2_BASE; }

#endif
