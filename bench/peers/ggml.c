/* linear as ggml's CPU back end does it in llama.cpp: a graph of one product, with the weights in
 * one of its repacked layouts where it has one. ggml is built for this CPU, so it uses the same
 * instructions whichever of lanequant's back ends it races. */
#include "../../integrations/llama.cpp/blocks.h"
#include "../rivals.h"

#include <ggml-alloc.h>
#include <ggml-cpu.h>

static struct {
    bench_arena arena;
    struct ggml_context *context;
    ggml_backend_buffer_t weights;
    struct ggml_cgraph *graph;
    struct ggml_cplan plan;
} product;

static void run_linear(const bench_job *job, int method) {
    (void)method;
    if (ggml_graph_compute(product.graph, &product.plan)) fail("%s: ggml failed", job->what.name);
}

/* llama.cpp's rule: the first extra buffer type that supports the product, or else the plain one. */
static ggml_backend_buffer_type_t choose_buffer_type(const struct ggml_tensor *y) {
    ggml_backend_reg_t cpu = ggml_backend_cpu_reg();
    ggml_backend_dev_t device = ggml_backend_reg_dev_get(cpu, 0);
    ggml_backend_dev_get_extra_bufts_t extra_types =
        (ggml_backend_dev_get_extra_bufts_t)ggml_backend_reg_get_proc_address(
            cpu, "ggml_backend_dev_get_extra_bufts");
    struct ggml_tensor *w = y->src[0];
    for (ggml_backend_buffer_type_t *type = extra_types(device); *type; type++) {
        w->buffer = ggml_backend_buft_alloc_buffer(*type, 0);
        bool supported = ggml_backend_dev_supports_op(device, y);
        ggml_backend_buffer_free(w->buffer);
        w->buffer = NULL;
        if (supported) return *type;
    }
    return ggml_backend_cpu_buffer_type();
}

/* The weights lie in the benchmark's own memory, so that they get the same huge pages as ours. */
static void load_weights(const bench_job *job, struct ggml_tensor *w,
                         ggml_backend_buffer_type_t type) {
    size_t size = ggml_backend_buft_get_alloc_size(type, w);
    product.weights = ggml_backend_buft_alloc_buffer(type, size);
    if (!product.weights || ggml_backend_tensor_alloc(
                                product.weights, w, ggml_backend_buffer_get_base(product.weights)))
        fail("%s: ggml can't allocate its weights", job->what.name);
    w->data = arena_allocate(&product.arena, (int64_t)size);

    const block_format *format = block_format_of(w->type);
    void *blocks = job->x.data;
    if (format) {
        blocks = arena_allocate(&product.arena, (int64_t)ggml_nbytes(w));
        join_blocks(format, job->x.data, job->scale.data, blocks, job->rows, job->cols);
    }
    ggml_backend_tensor_set(w, blocks, 0, ggml_nbytes(w));
}

/* GGML_TYPE_COUNT if ggml has no such weights. */
static enum ggml_type type_in_ggml(const weight_format *weights) {
    const block_format *format;
    for (int i = 0; (format = block_format_at(i)); i++)
        if (format->codes == weights->codes && format->scales == weights->scales)
            return format->type;
    return weights->codes == LQ_BF16  ? GGML_TYPE_BF16
           : weights->codes == LQ_F16 ? GGML_TYPE_F16
                                      : GGML_TYPE_COUNT;
}

static void log_errors(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR) fail("ggml: %s", text);
}

void enter_ggml(bench_race *race, const bench_job *job) {
    const bench_case *what = &job->what;
    if (what->op != LINEAR || what->input != LQ_F32 || what->variant == EXPERTS ||
        what->variant == PRECISE || job->context.isa == LQ_ISA_PORTABLE)
        return;
    enum ggml_type type = type_in_ggml(what->weights);
    if (type == GGML_TYPE_COUNT || job->cols % ggml_blck_size(type)) return;

    ggml_backend_buffer_free(product.weights);
    ggml_free(product.context);
    arena_free(&product.arena);
    ggml_log_set(log_errors, NULL);
    size_t size = 3 * ggml_tensor_overhead() + ggml_graph_overhead();
    product.context = ggml_init((struct ggml_init_params){.mem_size = size, .no_alloc = true});
    struct ggml_tensor *w = ggml_new_tensor_2d(product.context, type, job->cols, job->rows);
    struct ggml_tensor *x = ggml_new_tensor_2d(product.context, GGML_TYPE_F32, job->cols, what->m);
    struct ggml_tensor *y = ggml_mul_mat(product.context, w, x);
    load_weights(job, w, choose_buffer_type(y));
    x->data = job->a.data;
    y->data = job->y.data;

    product.graph = ggml_new_graph(product.context);
    ggml_build_forward_expand(product.graph, y);
    /* With a pool of its own, ggml doesn't make one in each call. */
    static struct ggml_threadpool *pool;
    struct ggml_threadpool_params one_thread = ggml_threadpool_params_default(1);
    if (!pool) pool = ggml_threadpool_new(&one_thread);
    product.plan = ggml_graph_plan(product.graph, 1, pool);
    product.plan.work_data = arena_allocate(&product.arena, (int64_t)product.plan.work_size);
    race_enter(race, "ggml", run_linear, 1);
}
