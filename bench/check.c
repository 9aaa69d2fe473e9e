#include "check.h"

#include "fail.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

static bool floats_close(const float *actual, const float *expected, int64_t count,
                         float tolerance) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++) largest = fmaxf(largest, fabsf(expected[i]));
    for (int64_t i = 0; i < count; i++)
        if (!(fabsf(actual[i] - expected[i]) <= tolerance * largest)) return false;
    return true;
}

/* Sums may be taken in another order, which moves floats a little and tips a few codes over a
 * tie. Everything else must be the same bytes. */
static bool output_agrees(const bench_job *job, const lq_tensor *output, const void *expected) {
    int64_t bytes = lq_tensor_bytes(output), different = 0;
    if (is_elementwise(job->what.op)) return !memcmp(output->data, expected, bytes);
    /* ggml rounds linear's activations to int8 by a rule of its own, and for the K types in blocks
     * eight times as wide. */
    float tolerance = job->what.op == LINEAR ? 1e-2f : 1e-4f;
    if (lq_type_block_elements(job->x.type) == 256) tolerance = 3e-2f;
    /* Its attention keeps sums in f16, or rounds q to int8. */
    if (job->what.op == ATTENTION) tolerance = 5e-2f;
    if (output->type == LQ_F32) return floats_close(output->data, expected, bytes / 4, tolerance);
    for (int64_t i = 0; i < bytes; i++)
        different += ((const char *)output->data)[i] != ((const char *)expected)[i];
    return different <= bytes / 1000;
}

/* The sum of importance * (x - decoded)^2 over the job's outputs, which a search makes small. */
static double search_error(const bench_job *job) {
    bench_arena arena = {0};
    lq_tensor x = arena_tensor(&arena, lq_matrix(NULL, LQ_F32, job->rows, job->cols));
    lq_tensor decoded = arena_tensor(&arena, x);
    lq_block_dequant_options options = LQ_BLOCK_DEQUANT_DEFAULTS;
    options.col_block_size = job->what.op == BLOCK_QUANT ? job->block_cols
                             : job->what.op == MX_QUANT  ? 32
                                                         : 16;
    if (job->what.op == NV_QUANT) options.tensor_scale = NV_TENSOR_SCALE;
    lq_error error;
    if (lq_cast(NULL, &job->x, &x, NULL, &error) ||
        lq_block_dequant(NULL, &job->y, &job->scale, NULL, &decoded, &options, &error))
        fail("%s", error.message);

    double total = 0;
    for (int64_t i = 0; i < job->rows * job->cols; i++) {
        double difference = ((float *)x.data)[i] - ((float *)decoded.data)[i];
        total += ((float *)job->importance.data)[i % job->cols] * difference * difference;
    }
    arena_free(&arena);
    return total;
}

/* The library's outputs, kept while the peers overwrite them. */
typedef struct expected_outputs {
    const lq_tensor *tensors[2];
    void *bytes[2];
    int count;
    double search_error;
} expected_outputs;

static expected_outputs keep_outputs(const bench_job *job, bench_arena *arena) {
    case_operator op = job->what.op;
    expected_outputs expected = {.tensors = {&job->y}, .count = 1};
    if (op == GROUPED_QUANT_MAX)
        expected.tensors[expected.count++] = &job->amax;
    else if (op == BLOCK_QUANT || op == MX_QUANT || op == NV_QUANT || op == FLAT_QUANT)
        expected.tensors[expected.count++] = &job->scale;
    for (int i = 0; i < expected.count; i++) {
        int64_t bytes = lq_tensor_bytes(expected.tensors[i]);
        expected.bytes[i] = memcpy(arena_allocate(arena, bytes), expected.tensors[i]->data, bytes);
    }
    if (job->what.variant == SEARCH) expected.search_error = search_error(job);
    return expected;
}

static bool peer_agrees(race_entrant *peer, const bench_job *job,
                        const expected_outputs *expected) {
    for (int i = 0; i < expected->count; i++)
        memset(expected->tensors[i]->data, 0xFF, lq_tensor_bytes(expected->tensors[i]));
    race_sample(peer, job);
    /* Two searches may try different scales, but must end about as accurate. */
    if (job->what.variant == SEARCH)
        return fabs(search_error(job) / expected->search_error - 1) < 0.03;
    for (int i = 0; i < expected->count; i++)
        if (!output_agrees(job, expected->tensors[i], expected->bytes[i])) return false;
    return true;
}

bool check_peers(bench_race *race, const bench_job *job) {
    if (job->what.op == LINEAR_PACK) return true;
    bench_arena arena = {0};
    expected_outputs expected = keep_outputs(job, &arena);
    int kept = 0, entered = race->count;
    for (race_entrant *entrant = race->entrants; entrant < race->entrants + entered; entrant++) {
        if (!is_peer(entrant) || peer_agrees(entrant, job, &expected))
            race->entrants[kept++] = *entrant;
        else
            fprintf(stderr, "lq-bench: %s on %s: the outputs of %s and lanequant differ\n",
                    job->what.name, lq_isa_name(job->context.isa), entrant->name);
    }
    arena_free(&arena);
    race->count = kept;
    return kept == entered;
}

bool print_checked(const bench_race *race, const bench_job *job) {
    int peers = 0;
    printf("%s on %s:", job->what.name, lq_isa_name(job->context.isa));
    for (int i = 0; i < race->count; i++) {
        if (!names_a_peer(&race->entrants[i])) continue;
        printf(" %s", race->entrants[i].name);
        peers++;
    }
    puts(peers ? "" : " no peer");
    /* The only peer of the linear layer and of attention, ggml, is optional. */
    return peers > 0 || job->what.weights.name || job->what.op == ATTENTION;
}
