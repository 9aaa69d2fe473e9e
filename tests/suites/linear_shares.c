/* Many threads must get even shares of a linear layer. The tests have few cores, so this follows the
 * library's own plan with a clock for each thread, which counts multiply-adds. */
#include "dispatch/products/shares.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum { MOST_THREADS = 64, MOST_ROWS = 256 };

/* The work of the busiest thread, over an even share. */
static double busiest(int threads, int64_t rows, int64_t outputs, int64_t cols) {
    const int64_t height = min_i64(segment_rows(threads, outputs, rows, MOST_ROWS), rows);
    const int64_t across = divide_up(outputs, MOST_NR), segments = divide_up(rows, height);
    const lq_shares shares =
        plan_shares(threads, across * segments, (rows + 2 * segments) * outputs * cols);
    int64_t clocks[MOST_THREADS] = {0}, total = 0, latest = 0;
    for (int64_t i = 0; i < shares.tasks * shares.per_part; i++) {
        int64_t *idle = &clocks[0];
        for (int t = 0; t < shares.tasks; t++) idle = clocks[t] < *idle ? &clocks[t] : idle;
        const lq_share share = share_at(&shares, i);
        for (int64_t slice = share.first; slice < share.end; slice++) {
            const int64_t work = min_i64(height, rows - slice / across * height) *
                                 min_i64(MOST_NR, outputs - slice % across * MOST_NR);
            *idle += work;
            total += work;
        }
        latest = max_i64(latest, *idle);
    }
    assert_int_equal(total, rows * outputs);
    /* In a smaller layer, waking every thread would cost more than it gains. */
    if (rows * outputs * cols >= threads << 18) assert_int_equal(shares.tasks, threads);
    return (double)(latest * shares.tasks) / (double)total;
}

static void threads_get_even_shares(void **state) {
    (void)state;
    static const int64_t layers[][2] = {{2048, 2048},  {4096, 4096},  {2048, 8192},
                                        {8192, 2048},  {11008, 4096}, {14336, 4096},
                                        {4096, 14336}, {151936, 2048}};
    static const int threads[] = {2, 8, 16, 64}, rows[] = {1, 4, 16, 256, 512};
    for (size_t l = 0; l < sizeof layers / sizeof *layers; l++)
        for (size_t t = 0; t < sizeof threads / sizeof *threads; t++)
            for (size_t r = 0; r < sizeof rows / sizeof *rows; r++)
                assert_true(busiest(threads[t], rows[r], layers[l][0], layers[l][1]) <= 1.15);
}

static void prompts_are_shared_even_on_few_outputs(void **state) {
    (void)state;
    for (int threads = 8; threads <= MOST_THREADS; threads *= 2)
        for (int64_t outputs = 960; outputs <= 3584; outputs += 32)
            assert_true(busiest(threads, 512, outputs, 2048) <= 1.15);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_get_even_shares),
                                       cmocka_unit_test(prompts_are_shared_even_on_few_outputs)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
