/* What test-backend-ops never reaches: weights in the back end's own buffers, used through ggml's
 * scheduler as llama.cpp uses them. GGML_BACKEND_PATH names the back end. */
#define _DEFAULT_SOURCE
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>

#include <math.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

enum { COLS = 512, ROWS = 77, TOKENS = 5, EXPERTS = 3, SLOTS = 2, TYPES = 15 };
enum { MOST_VALUES = COLS * ROWS * EXPERTS };

static const enum ggml_type types[TYPES] = {
    GGML_TYPE_Q4_0,   GGML_TYPE_Q4_1,   GGML_TYPE_Q5_0,  GGML_TYPE_Q5_1,  GGML_TYPE_Q8_0,
    GGML_TYPE_Q2_K,   GGML_TYPE_Q3_K,   GGML_TYPE_Q4_K,  GGML_TYPE_Q5_K,  GGML_TYPE_Q6_K,
    GGML_TYPE_IQ4_NL, GGML_TYPE_IQ4_XS, GGML_TYPE_MXFP4, GGML_TYPE_NVFP4, GGML_TYPE_F8_E4M3};

static ggml_backend_dev_t lanequant;
static float values[MOST_VALUES];

/* The same weights twice: in our buffer, and in the CPU's for reference. */
typedef struct layer {
    struct ggml_context *contexts[2];
    ggml_backend_buffer_t buffers[2];
    struct ggml_tensor *ours, *plain;
} layer;

static struct ggml_context *new_context(void) {
    size_t size = 32 * ggml_tensor_overhead() + ggml_graph_overhead();
    return ggml_init((struct ggml_init_params){.mem_size = size, .no_alloc = true});
}

static void load(const layer *l) {
    ggml_backend_tensor_set(l->ours, l->plain->data, 0, ggml_nbytes(l->plain));
}

static layer new_layer(enum ggml_type type, int experts) {
    ggml_backend_buffer_type_t buffer_types[] = {ggml_backend_dev_buffer_type(lanequant),
                                                 ggml_backend_cpu_buffer_type()};
    struct ggml_tensor *tensors[2];
    layer l;
    for (int i = 0; i < 2; i++) {
        l.contexts[i] = new_context();
        tensors[i] = ggml_new_tensor_3d(l.contexts[i], type, COLS, ROWS, experts);
        l.buffers[i] = ggml_backend_alloc_ctx_tensors_from_buft(l.contexts[i], buffer_types[i]);
        ggml_backend_buffer_set_usage(l.buffers[i], GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
    }
    l.ours = tensors[0];
    l.plain = tensors[1];
    ggml_quantize_chunk(type, values, l.plain->data, 0, ROWS * experts, COLS, NULL);
    load(&l);
    return l;
}

static void free_layer(const layer *l) {
    for (int i = 0; i < 2; i++) {
        ggml_backend_buffer_free(l->buffers[i]);
        ggml_free(l->contexts[i]);
    }
}

/* ---- Graphs ---------------------------------------------------------------------------------- */

typedef struct ggml_tensor *graph_builder(struct ggml_context *context, struct ggml_tensor *w);

static struct ggml_tensor *input(struct ggml_context *context, enum ggml_type type, int ne0,
                                 int ne1, int ne2) {
    struct ggml_tensor *tensor = ggml_new_tensor_3d(context, type, ne0, ne1, ne2);
    ggml_set_input(tensor);
    return tensor;
}

static struct ggml_tensor *product(struct ggml_context *context, struct ggml_tensor *w) {
    return ggml_mul_mat(context, w, input(context, GGML_TYPE_F32, COLS, TOKENS, 1));
}

static struct ggml_tensor *precise_product(struct ggml_context *context, struct ggml_tensor *w) {
    struct ggml_tensor *y = product(context, w);
    ggml_prec_set_src(y, GGML_PREC_F32, 1);
    return y;
}

static struct ggml_tensor *float_product(struct ggml_context *context, struct ggml_tensor *w) {
    return product(context, ggml_cast(context, w, GGML_TYPE_F32));
}

static struct ggml_tensor *product_of_view(struct ggml_context *context, struct ggml_tensor *w) {
    return product(context, ggml_view_2d(context, w, COLS, 40, w->nb[1], 9 * w->nb[1]));
}

static struct ggml_tensor *expert_product(struct ggml_context *context, struct ggml_tensor *w) {
    return ggml_mul_mat_id(context, w, input(context, GGML_TYPE_F32, COLS, 1, TOKENS),
                           input(context, GGML_TYPE_I32, SLOTS, TOKENS, 1));
}

static struct ggml_tensor *look_up(struct ggml_context *context, struct ggml_tensor *w) {
    return ggml_get_rows(context, w, input(context, GGML_TYPE_I32, TOKENS, 1, 1));
}

static void fill_inputs(struct ggml_context *context, const struct ggml_tensor *w) {
    int choices = w->ne[2] > 1 ? EXPERTS : ROWS;
    for (struct ggml_tensor *t = ggml_get_first_tensor(context); t;
         t = ggml_get_next_tensor(context, t)) {
        if (!(t->flags & GGML_TENSOR_FLAG_INPUT)) continue;
        for (int i = 0; i < ggml_nelements(t); i++) {
            if (t->type == GGML_TYPE_I32)
                ((int32_t *)t->data)[i] = i * 19 % choices;
            else
                ((float *)t->data)[i] = values[MOST_VALUES - 1 - i];
        }
    }
}

typedef struct result {
    float y[COLS * TOKENS * SLOTS];
    bool succeeded, by_lanequant;
} result;

/* Like one of llama.cpp's contexts, each call has its own back ends and scheduler. */
static result compute(graph_builder *build, struct ggml_tensor *w, int threads) {
    ggml_backend_t back_ends[] = {ggml_backend_dev_init(lanequant, NULL), ggml_backend_cpu_init()};
    ggml_backend_set_n_threads_t set_threads =
        (ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(
            ggml_backend_dev_backend_reg(lanequant), "ggml_backend_set_n_threads");
    set_threads(back_ends[0], threads);
    ggml_backend_cpu_set_n_threads(back_ends[1], 1);
    ggml_backend_sched_t scheduler =
        ggml_backend_sched_new(back_ends, NULL, 2, GGML_DEFAULT_GRAPH_SIZE, false, true);
    struct ggml_context *context = new_context();
    struct ggml_cgraph *graph = ggml_new_graph(context);
    struct ggml_tensor *y = build(context, w);
    ggml_build_forward_expand(graph, y);

    result r = {0};
    if (ggml_backend_sched_alloc_graph(scheduler, graph)) {
        fill_inputs(context, w);
        r.succeeded = ggml_backend_sched_graph_compute(scheduler, graph) == GGML_STATUS_SUCCESS;
        r.by_lanequant = ggml_backend_sched_get_tensor_backend(scheduler, y) == back_ends[0];
        ggml_backend_tensor_get(y, r.y, 0, ggml_nbytes(y));
    }
    ggml_free(context);
    ggml_backend_sched_free(scheduler);
    for (int i = 0; i < 2; i++) ggml_backend_free(back_ends[i]);
    return r;
}

static double relative_error(const result *actual, const result *expected) {
    double error = 0, size = 0;
    for (size_t i = 0; i < sizeof actual->y / sizeof *actual->y; i++) {
        error += pow((double)actual->y[i] - expected->y[i], 2);
        size += pow(expected->y[i], 2);
    }
    return sqrt(error / size);
}

static void assert_we_compute(graph_builder *build, const layer *l, double tolerance) {
    result actual = compute(build, l->ours, 2), expected = compute(build, l->plain, 1);
    assert_true(actual.succeeded && actual.by_lanequant);
    assert_true(expected.succeeded && !expected.by_lanequant);
    assert_true(relative_error(&actual, &expected) <= tolerance);
}

static void assert_ggml_computes(graph_builder *build, const layer *l) {
    result actual = compute(build, l->ours, 2), expected = compute(build, l->plain, 1);
    assert_true(actual.succeeded && !actual.by_lanequant);
    assert_memory_equal(actual.y, expected.y, sizeof actual.y);
}

static void assert_reads_back(const layer *l, size_t offset, size_t size) {
    static char bytes[MOST_VALUES * sizeof(float)];
    memset(bytes, 0x5A, size + 1);
    ggml_backend_tensor_get(l->ours, bytes, offset, size);
    assert_memory_equal(bytes, (char *)l->plain->data + offset, size);
    assert_int_equal(bytes[size], 0x5A);
}

/* ---- Tests ----------------------------------------------------------------------------------- */

static void any_range_of_bytes_reads_back(void **unused) {
    (void)unused;
    for (int i = 0; i < 2 * TYPES; i++) {
        layer l = new_layer(types[i / 2], i % 2 ? EXPERTS : 1);
        size_t size = ggml_nbytes(l.plain);
        assert_memory_not_equal(l.ours->data, l.plain->data, size);
        assert_reads_back(&l, 0, size);
        assert_reads_back(&l, size - 1, 1);
        for (size_t offset = 1; offset < size / 2; offset = offset * 3 + 1)
            assert_reads_back(&l, offset, size - 2 * offset);
        free_layer(&l);
    }
}

static void products_and_look_ups_agree_with_ggml(void **unused) {
    (void)unused;
    for (int i = 0; i < TYPES; i++) {
        layer dense = new_layer(types[i], 1), experts = new_layer(types[i], EXPERTS);
        /* For these, ggml rounds activations more coarsely than we do, in blocks of 256. */
        double tolerance = ggml_blck_size(types[i]) == 256 ? 1e-2 : 2e-3;
        assert_we_compute(product, &dense, tolerance);
        assert_we_compute(look_up, &dense, 0);
        assert_we_compute(expert_product, &experts, tolerance);
        free_layer(&dense);
        free_layer(&experts);
    }
}

static void declined_nodes_see_ggmls_layout(void **unused) {
    (void)unused;
    for (int i = 0; i < TYPES; i++) {
        layer l = new_layer(types[i], 1);
        assert_ggml_computes(product_of_view, &l);
        assert_ggml_computes(float_product, &l);
        free_layer(&l);
    }
}

static void requested_precision_is_honoured(void **unused) {
    (void)unused;
    layer l = new_layer(GGML_TYPE_Q4_0, 1);
    result exact = compute(float_product, l.plain, 1);
    result usual = compute(product, l.ours, 1), precise = compute(precise_product, l.ours, 1);
    assert_true(precise.by_lanequant);
    assert_true(relative_error(&usual, &exact) > 1e-3);
    assert_true(relative_error(&precise, &exact) < 5e-5);
    free_layer(&l);
}

/* llama.cpp puts a LoRA adapter's floats in the buffer type of the weights that they adapt. */
static void other_types_stay_in_host_memory(void **unused) {
    (void)unused;
    layer l = new_layer(GGML_TYPE_F16, 1);
    assert_true(ggml_backend_buffer_is_host(l.ours->buffer));
    assert_ggml_computes(product, &l);
    free_layer(&l);
}

static void scales_that_no_quantiser_writes_mean_what_they_do_in_ggml(void **unused) {
    (void)unused;
    static const uint8_t scales[] = {0x7F, 0xB8};
    for (size_t i = 0; i < sizeof scales; i++) {
        layer l = new_layer(GGML_TYPE_NVFP4, 1);
        ((uint8_t *)l.plain->data)[(ROWS - 1) * l.plain->nb[1]] = scales[i];
        load(&l);
        assert_reads_back(&l, 0, ggml_nbytes(l.plain));
        result exact = compute(float_product, l.plain, 1),
               ours = compute(precise_product, l.ours, 1);
        assert_true(ours.by_lanequant && relative_error(&ours, &exact) < 5e-5);
        free_layer(&l);
    }
}

static void writing_a_part_keeps_the_rest(void **unused) {
    (void)unused;
    layer l = new_layer(GGML_TYPE_Q4_0, 1);
    size_t row = l.plain->nb[1];
    memcpy((char *)l.plain->data + 7 * row, l.plain->data, row);
    ggml_backend_tensor_set(l.ours, l.plain->data, 7 * row, row);
    assert_reads_back(&l, 0, ggml_nbytes(l.plain));
    assert_ggml_computes(product, &l);
    free_layer(&l);
}

static void a_cleared_buffer_reads_as_cleared_and_loads_again(void **unused) {
    (void)unused;
    layer l = new_layer(GGML_TYPE_Q8_0, 1);
    for (int i = 0; i < 2; i++) ggml_backend_buffer_clear(l.buffers[i], 3);
    assert_reads_back(&l, 0, ggml_nbytes(l.plain));
    ggml_quantize_chunk(GGML_TYPE_Q8_0, values, l.plain->data, 0, ROWS, COLS, NULL);
    load(&l);
    assert_we_compute(product, &l, 2e-3);
    free_layer(&l);
}

static void loading_leaves_the_callers_memory_alone(void **unused) {
    (void)unused;
    layer l = new_layer(GGML_TYPE_Q8_0, EXPERTS);
    size_t size = ggml_nbytes(l.plain);
    for (int shared = 0; shared < 2; shared++) {
        void *source = mmap(NULL, size, PROT_READ | PROT_WRITE,
                            MAP_ANONYMOUS | (shared ? MAP_SHARED : MAP_PRIVATE), -1, 0);
        ggml_backend_tensor_set(l.ours, memcpy(source, l.plain->data, size), 0, size);
        assert_memory_equal(source, l.plain->data, size);
        assert_reads_back(&l, 0, size);
        munmap(source, size);
    }
    free_layer(&l);
}

typedef struct worker {
    pthread_t thread;
    struct ggml_tensor *w;
    const result *expected;
    int threads, mismatches;
} worker;

static void *work(void *argument) {
    worker *self = argument;
    for (int i = 0; i < 10; i++) {
        result actual = compute(product, self->w, self->threads);
        self->mismatches += relative_error(&actual, self->expected) != 0;
    }
    return NULL;
}

static void contexts_on_several_threads_share_a_weight(void **unused) {
    (void)unused;
    layer l = new_layer(GGML_TYPE_MXFP4, 1);
    result expected = compute(product, l.ours, 1);
    worker workers[3];
    for (int i = 0; i < 3; i++) {
        workers[i] = (worker){.w = l.ours, .expected = &expected, .threads = i + 1};
        assert_int_equal(pthread_create(&workers[i].thread, NULL, work, &workers[i]), 0);
    }
    for (int i = 0; i < 3; i++) pthread_join(workers[i].thread, NULL);
    for (int i = 0; i < 3; i++) assert_int_equal(workers[i].mismatches, 0);
    free_layer(&l);
}

int main(void) {
    ggml_backend_register(ggml_backend_cpu_reg());
    ggml_backend_load_all();
    if (!(lanequant = ggml_backend_dev_by_name("lanequant"))) {
        print_error("GGML_BACKEND_PATH must name a libggml-lanequant.so that loads\n");
        return 1;
    }
    uint32_t state = 1;
    for (int i = 0; i < MOST_VALUES; i++) {
        state = state * 1664525 + 1013904223;
        values[i] = (float)(int32_t)state * 0x1p-31f * (float)(1 + i / 16 % 5);
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_range_of_bytes_reads_back),
        cmocka_unit_test(products_and_look_ups_agree_with_ggml),
        cmocka_unit_test(declined_nodes_see_ggmls_layout),
        cmocka_unit_test(requested_precision_is_honoured),
        cmocka_unit_test(other_types_stay_in_host_memory),
        cmocka_unit_test(scales_that_no_quantiser_writes_mean_what_they_do_in_ggml),
        cmocka_unit_test(writing_a_part_keeps_the_rest),
        cmocka_unit_test(a_cleared_buffer_reads_as_cleared_and_loads_again),
        cmocka_unit_test(loading_leaves_the_callers_memory_alone),
        cmocka_unit_test(contexts_on_several_threads_share_a_weight),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
