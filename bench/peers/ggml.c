/* linear and attention as ggml's CPU back end does them: a graph of one node. llama.cpp repacks the weights where
 * it can, but ggml's path for plain ones is sometimes faster, so both race. ggml is built for one
 * CPU, so it uses the same instructions whichever of lanequant's back ends it races. */
#include "../attention.h"
#include "../rivals.h"

#include <ggml-alloc.h>
#include <ggml-cpu.h>
#include <math.h>
#include <string.h>
#include <strings.h>

typedef struct {
    bench_arena arena;
    struct ggml_context *context;
    ggml_backend_buffer_t weights;
    struct ggml_cgraph *graph;
    struct ggml_cplan plan;
} product;

enum { PLAIN, REPACKED };
static product products[2];

static void run_graph(const bench_job *job, int method) {
    product *p = &products[method];
    if (ggml_graph_compute(p->graph, &p->plan)) fail("%s: ggml failed", job->what.name);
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
static void load_weights(product *p, const bench_job *job, struct ggml_tensor *w,
                         ggml_backend_buffer_type_t type) {
    size_t size = ggml_backend_buft_get_alloc_size(type, w);
    p->weights = ggml_backend_buft_alloc_buffer(type, size);
    if (!p->weights ||
        ggml_backend_tensor_alloc(p->weights, w, ggml_backend_buffer_get_base(p->weights)))
        fail("%s: ggml can't allocate its weights", job->what.name);
    w->data = arena_allocate(&p->arena, (int64_t)size);
    ggml_backend_tensor_set(w, job->x.data, 0, ggml_nbytes(w));
}

/* GGML_TYPE_COUNT if ggml has no such weights. Its FP8 has no scales, and the job's are ones. */
static enum ggml_type type_in_ggml(const weight_format *weights) {
    if (!strcmp(weights->name, "e4m3")) return GGML_TYPE_F8_E4M3;
    if (weights->codes == LQ_GGUF_MXFP4) return GGML_TYPE_MXFP4;
    if (weights->codes == LQ_GGUF_NVFP4) return GGML_TYPE_NVFP4;
    for (enum ggml_type type = 0; !weights->scales && type < GGML_TYPE_COUNT; type++)
        if (ggml_type_name(type) && !strcasecmp(ggml_type_name(type), weights->name)) return type;
    return GGML_TYPE_COUNT;
}

static void log_errors(enum ggml_log_level level, const char *text, void *unused) {
    (void)unused;
    if (level == GGML_LOG_LEVEL_ERROR) fail("ggml: %s", text);
}

static void start_graph(product *p) {
    ggml_backend_buffer_free(p->weights);
    ggml_free(p->context);
    arena_free(&p->arena);
    p->weights = NULL;
    size_t size = 8 * ggml_tensor_overhead() + ggml_graph_overhead();
    p->context = ggml_init((struct ggml_init_params){.mem_size = size, .no_alloc = true});
}

static void finish_graph(product *p, const bench_job *job, struct ggml_tensor *y) {
    y->data = job->y.data;
    p->graph = ggml_new_graph(p->context);
    ggml_build_forward_expand(p->graph, y);
    /* With a pool of its own, ggml doesn't make one in each call. */
    static struct ggml_threadpool *pool;
    struct ggml_threadpool_params one_thread = ggml_threadpool_params_default(1);
    if (!pool) pool = ggml_threadpool_new(&one_thread);
    p->plan = ggml_graph_plan(p->graph, 1, pool);
    p->plan.work_data = arena_allocate(&p->arena, (int64_t)p->plan.work_size);
}

/* False if ggml has no such path for these weights. */
static bool set_up(int method, const bench_job *job, enum ggml_type type) {
    product *p = &products[method];
    start_graph(p);
    struct ggml_tensor *w = ggml_new_tensor_2d(p->context, type, job->cols, job->rows);
    struct ggml_tensor *x = ggml_new_tensor_2d(p->context, GGML_TYPE_F32, job->cols, job->what.m);
    struct ggml_tensor *y = ggml_mul_mat(p->context, w, x);
    ggml_backend_buffer_type_t plain = ggml_backend_cpu_buffer_type();
    ggml_backend_buffer_type_t buffer_type = method == PLAIN ? plain : choose_buffer_type(y);
    if (method != PLAIN && buffer_type == plain) return false;
    load_weights(p, job, w, buffer_type);
    x->data = job->a.data;
    finish_graph(p, job, y);
    return true;
}

/* ggml's attention wants the axes of [N, H, D] as D, N and H. */
static struct ggml_tensor *heads_of(const lq_tensor *t, enum ggml_type type) {
    struct ggml_tensor *heads =
        ggml_new_tensor_3d(products[0].context, type, t->shape[2], t->shape[0], t->shape[1]);
    heads->nb[2] = heads->nb[1];
    heads->nb[1] *= t->shape[1];
    heads->data = t->data;
    return heads;
}

static void run_attention(const bench_job *job, int method) {
    struct ggml_tensor *y = ggml_graph_node(products[0].graph, -1);
    const int64_t layer = next_layer(job);
    for (int part = 0; part < 2; part++)
        y->src[1 + part]->data = cache_part(&job->x, layer, part).data;
    run_graph(job, method);
}

static void enter_attention(bench_race *race, const bench_job *job) {
    const lq_type cache = job->x.type;
    enum ggml_type type =
        type_in_ggml(&(weight_format){.name = lq_type_name(cache), .codes = cache});
    /* The other prompts would take it many seconds. */
    bool is_slow = job->flops > 4e10 || (job->flops > 1e10 && cache != LQ_F16 && cache != LQ_Q8_0);
    if (type == GGML_TYPE_COUNT || is_slow) return;
    product *p = &products[0];
    start_graph(p);
    const lq_tensor k = cache_part(&job->x, 0, 0), v = cache_part(&job->x, 0, 1);
    struct ggml_tensor *mask =
        ggml_new_tensor_2d(p->context, GGML_TYPE_F16, k.shape[0], job->what.m);
    mask->data = job->mask.data;
    struct ggml_tensor *y =
        ggml_flash_attn_ext(p->context, heads_of(&job->a, GGML_TYPE_F32), heads_of(&k, type),
                            heads_of(&v, type), mask, 1 / sqrtf((float)job->cols), 0, 0);
    finish_graph(p, job, y);
    race_enter(race, "ggml", run_attention, 1);
}

void enter_ggml(bench_race *race, const bench_job *job) {
    const bench_case *what = &job->what;
    if (what->input != LQ_F32 || job->context.isa == LQ_ISA_PORTABLE) return;
    ggml_log_set(log_errors, NULL);
    if (what->op == ATTENTION) enter_attention(race, job);
    if (what->op != LINEAR || what->variant == EXPERTS || what->variant == PRECISE) return;
    enum ggml_type type = type_in_ggml(&what->weights);
    if (type == GGML_TYPE_COUNT || job->cols % ggml_blck_size(type)) return;
    race_enter(race, "ggml", run_graph, set_up(PLAIN, job, type) + set_up(REPACKED, job, type));
}
