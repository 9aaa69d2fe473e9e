/* matmul as lanequant's decoder followed by OpenBLAS, a panel of the weights at a time.
 *
 * OpenBLAS picks its kernels from the environment when it is loaded, so it is loaded afresh for
 * each race. That also keeps it out of the build. */
#define _POSIX_C_SOURCE 200809L
#include "../rivals.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROW_MAJOR = 101, AS_IS = 111, TRANSPOSED = 112 };

static void (*sgemm)(int order, int a_form, int b_form, int m, int n, int k, float alpha,
                     const float *a, int a_stride, const float *b, int b_stride, float beta,
                     float *c, int c_stride);
static void (*sgemv)(int order, int a_form, int m, int n, float alpha, const float *a, int a_stride,
                     const float *x, int x_step, float beta, float *y, int y_step);

/* Panels either divide a block's rows or hold whole blocks. */
static void decode_rows(const bench_job *job, const lq_tensor *x, const lq_tensor *scales,
                        int64_t block_rows, int64_t top, int64_t rows, float *to) {
    const char *codes = (const char *)x->data + top * job->cols * lq_type_bits(x->type) / 8;
    lq_tensor from = lq_matrix(codes, x->type, rows, job->cols);
    lq_tensor y = lq_matrix(to, LQ_F32, rows, job->cols), scale = *scales;
    lq_error error;
    lq_status status;
    if (scales->data) {
        lq_block_dequant_options options = LQ_BLOCK_DEQUANT_DEFAULTS;
        options.row_block_size = block_rows;
        options.col_block_size = job->block_cols;
        scale.data =
            (char *)scale.data + top / block_rows * scale.shape[1] * lq_type_bits(scale.type) / 8;
        scale.shape[0] = (rows + block_rows - 1) / block_rows;
        status = lq_block_dequant(&job->context, &from, &scale, NULL, &y, &options, &error);
    } else {
        status = lq_cast(&job->context, &from, &y, NULL, &error);
    }
    if (status) fail("%s", error.message);
}

static void run_matmul(const bench_job *job, int method) {
    static const int few_rows[] = {4, 16}, many_rows[] = {256, SCRATCH_WEIGHT_ROWS};
    int m = (int)job->what.m, n = (int)job->rows, k = (int)job->cols;
    int panel = m <= 8 ? few_rows[method] : many_rows[method];
    float *a = job->scratch, *w = a + (int64_t)m * k, *y = job->y.data;
    decode_rows(job, &job->a, &job->a_scale, 1, 0, m, a);
    for (int top = 0; top < n; top += panel) {
        int rows = n - top < panel ? n - top : panel;
        decode_rows(job, &job->x, &job->scale, job->block_rows, top, rows, w);
        if (m == 1)
            sgemv(ROW_MAJOR, AS_IS, rows, k, 1, w, k, a, 1, 0, y + top, 1);
        else
            sgemm(ROW_MAJOR, AS_IS, TRANSPOSED, m, rows, k, 1, a, k, w, k, 0, y + top, n);
    }
}

static void find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    if (!address) fail("OpenBLAS has no %s", name);
    memcpy(function, &address, sizeof address);
}

void enter_openblas(bench_race *race, const bench_job *job) {
    static void *library;
    lq_isa isa = job->context.isa;
    if (job->what.op != MATMUL || job->groups.data || isa == LQ_ISA_PORTABLE) return;

    const char *core = is_avx512(isa) ? "SkylakeX" : is_avx2(isa) ? "Haswell" : NULL;
    if (library) dlclose(library);
    unsetenv("OPENBLAS_L2_SIZE");
    unsetenv("OPENBLAS_CORETYPE");
    if (core) setenv("OPENBLAS_CORETYPE", core, 1);
    setenv("OPENBLAS_NUM_THREADS", "1", 1);
    if (!(library = dlopen("libopenblas.so.0", RTLD_NOW))) return;

    const char *(*core_in_use)(void);
    find(library, "openblas_get_corename", (void *)&core_in_use);
    find(library, "cblas_sgemm", (void *)&sgemm);
    find(library, "cblas_sgemv", (void *)&sgemv);
    if (core && strcmp(core_in_use(), core) != 0)
        fprintf(stderr, "lq-bench: OpenBLAS is left out on %s: it chose its %s kernels, not %s\n",
                lq_isa_name(isa), core_in_use(), core);
    else
        race_enter(race, "openblas", run_matmul, 2);
}
