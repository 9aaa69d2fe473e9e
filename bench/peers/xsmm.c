/* FlatQuant as two of libxsmm's generated GEMMs, between lanequant's own cast and quantiser. */
#include "../rivals.h"

#include <libxsmm.h>

static libxsmm_smmfunction times_p2, p1_times;

/* libxsmm is column-major, where a row-major product a * b is b * a. */
static libxsmm_smmfunction generate(int rows, int cols, int depth) {
    const float alpha = 1, beta = 0;
    const int flags = LIBXSMM_GEMM_FLAG_NONE, prefetch = LIBXSMM_GEMM_PREFETCH_NONE;
    return libxsmm_smmdispatch(cols, rows, depth, NULL, NULL, NULL, &alpha, &beta, &flags,
                               &prefetch);
}

static void widen(const bench_job *job, const void *x, float *y, int64_t count) {
    lq_tensor from = lq_vector(x, job->x.type, count), to = lq_vector(y, LQ_F32, count);
    lq_error error;
    if (lq_cast(&job->context, &from, &to, NULL, &error)) fail("%s", error.message);
}

static void widen_factors(const bench_job *job) {
    int64_t m = job->what.m, n = job->what.n;
    widen(job, job->p1.data, flat_scratch_of(job).p1, m * m);
    widen(job, job->p2.data, flat_scratch_of(job).p2, n * n);
}

static void quantise(const bench_job *job, const float *values, int64_t token) {
    lq_tensor z = lq_matrix(values, LQ_F32, 1, job->cols);
    lq_tensor y = lq_matrix((char *)job->y.data + token * job->cols / 2, job->y.type, 1, job->cols);
    lq_error error;
    lq_status status;
    if (y.type == LQ_INT4) {
        lq_tensor scale = lq_matrix((float *)job->scale.data + token, LQ_F32, 1, 1);
        lq_block_quant_options options = LQ_BLOCK_QUANT_DEFAULTS;
        options.col_block_size = 0;
        status = lq_block_quant(&job->context, &z, NULL, &y, &scale, &options, &error);
    } else {
        int64_t length = job->scale.shape[1] * 2;
        uint8_t *bytes = (uint8_t *)job->scale.data + token * length;
        lq_tensor scale = lq_matrix(bytes, LQ_E8M0, 1, (job->cols + 31) / 32);
        bytes[length - 1] = 0;
        status = lq_mx_quant(&job->context, &z, &y, &scale, NULL, &error);
    }
    if (status) fail("%s", error.message);
}

static void run_flat_quant(const bench_job *job, int method) {
    (void)method;
    int64_t count = job->cols, token_bytes = count * lq_type_bits(job->x.type) / 8;
    flat_scratch scratch = flat_scratch_of(job);
    if (job->what.variant != ONE_TOKEN) widen_factors(job);
    for (int64_t token = 0; token < job->rows; token++) {
        widen(job, (const char *)job->x.data + token * token_bytes, scratch.token, count);
        times_p2(scratch.p2, scratch.token, scratch.token_p2);
        p1_times(scratch.token_p2, scratch.p1, scratch.token);
        /* Its kernels leave the registers' upper halves in use, which slows SSE code sevenfold. */
        __asm__ volatile("vzeroupper");
        quantise(job, scratch.token, token);
    }
}

void enter_libxsmm(bench_race *race, const bench_job *job) {
    lq_isa isa = job->context.isa;
    if (job->what.op != FLAT_QUANT || job->channel_scale.data || !(is_avx512(isa) || is_avx2(isa)))
        return;
    /* Its registry of kernels doesn't tell instruction sets apart, so each race starts afresh. */
    int target = is_avx512(isa) ? LIBXSMM_X86_AVX512_CORE : LIBXSMM_X86_AVX2;
    libxsmm_finalize();
    libxsmm_init();
    libxsmm_set_target_archid(target);
    int m = (int)job->what.m, n = (int)job->what.n;
    times_p2 = generate(m, n, n);
    p1_times = generate(m, n, m);
    if (libxsmm_get_target_archid() != target || !times_p2 || !p1_times) return;
    widen_factors(job);
    race_enter(race, "libxsmm", run_flat_quant, 1);
}
