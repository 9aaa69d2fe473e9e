/* A peer's time means something only if it did the library's job. */
#include "race.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool floats_close(const float *actual, const float *expected, int64_t count) {
    float largest = 0;
    for (int64_t i = 0; i < count; i++) largest = fmaxf(largest, fabsf(expected[i]));
    for (int64_t i = 0; i < count; i++)
        if (!(fabsf(actual[i] - expected[i]) <= 1e-4f * largest)) return false;
    return true;
}

/* Sums may be taken in another order, which moves floats a little and tips a few codes over a
 * tie. Everything else must be the same bytes. */
static bool output_agrees(const bench_job *job, const lq_tensor *output, const void *expected) {
    int64_t bytes = lq_tensor_bytes(output), different = 0;
    if (job->what.op != FLAT_QUANT && job->what.op != MATMUL)
        return !memcmp(output->data, expected, bytes);
    if (output->type == LQ_F32) return floats_close(output->data, expected, bytes / 4);
    for (int64_t i = 0; i < bytes; i++)
        different += ((const char *)output->data)[i] != ((const char *)expected)[i];
    return different <= bytes / 1000;
}

bool check_peers(bench_race *race, const bench_job *job) {
    case_operator op = job->what.op;
    const lq_tensor *outputs[] = {&job->y, op == GROUPED_QUANT_MAX ? &job->amax : &job->scale};
    int count =
        op == BLOCK_QUANT || op == MX_QUANT || op == GROUPED_QUANT_MAX || op == FLAT_QUANT ? 2 : 1;
    void *expected[2];
    for (int i = 0; i < count; i++) {
        if (!(expected[i] = malloc(lq_tensor_bytes(outputs[i])))) fail("out of memory");
        memcpy(expected[i], outputs[i]->data, lq_tensor_bytes(outputs[i]));
    }

    int kept = 0, entered = race->count;
    for (const race_entrant *entrant = race->entrants; entrant < race->entrants + entered;
         entrant++) {
        bool agrees = true;
        if (is_peer(entrant)) {
            for (int i = 0; i < count; i++)
                memset(outputs[i]->data, 0xFF, lq_tensor_bytes(outputs[i]));
            entrant->run(job, entrant->method);
            for (int i = 0; i < count; i++) agrees &= output_agrees(job, outputs[i], expected[i]);
        }
        if (agrees)
            race->entrants[kept++] = *entrant;
        else
            fprintf(stderr, "lq-bench: %s on %s: the outputs of %s and lanequant differ\n",
                    job->what.name, lq_isa_name(job->context.isa), entrant->name);
    }
    for (int i = 0; i < count; i++) free(expected[i]);
    race->count = kept;
    return kept == entered;
}
