#define _POSIX_C_SOURCE 200809L
#include "report.h"

#include "fail.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The model's numbers are printed too, since Linux on Arm gives no model name, and a virtual machine
 * often gives a vague one. */
static void print_cpu(FILE *to) {
    static const char *const keys[] = {"cpu family", "model", "CPU implementer", "CPU part"};
    char line[4096], key[32], value[128], name[128] = "unnamed", details[256] = "";
    FILE *file = fopen("/proc/cpuinfo", "r");
    while (file && fgets(line, sizeof line, file) && line[0] != '\n') {
        if (sscanf(line, "%31[^\t:] : %127[^\n]", key, value) != 2) continue;
        if (!strcmp(key, "model name")) memcpy(name, value, sizeof name);
        size_t used = strlen(details);
        for (int i = 0; i < COUNT_OF(keys); i++)
            if (!strcmp(key, keys[i]))
                snprintf(details + used, sizeof details - used, ", %s %.16s", keys[i], value);
    }
    if (file) fclose(file);
    fprintf(to, "CPU: %s (%s%s)\n", name, CPU_FAMILY, details);
}

void report_begin(const bench_report *report, int threads) {
    print_cpu(report->json ? stderr : stdout);
    if (report->json) {
        putchar('[');
        return;
    }
    printf("lanequant %s on %d thread%s. Times are nanoseconds per element.\n\n", lq_version(),
           threads, threads == 1 ? "" : "s");
    printf("%-43s %-11s %-6s %7s %12s %7s %5s  %s\n", "case", "isa", "size", "time", "speed",
           "limit", "share", "peers: time (lanequant's speed-up)  [kernel]");
}

/* A terminal gets one line that rewrites itself. Elsewhere a table's rows show the progress, and
 * long JSON runs log every tenth result. */
void report_progress(const bench_report *report, const bench_job *job) {
    bool terminal = isatty(STDERR_FILENO);
    if (terminal || (report->json && report->done % 10 == 9))
        fprintf(stderr, "[%d/%d] %s%c", report->done + 1, report->total, job->what.name,
                terminal ? '\r' : '\n');
}

/* The bits that a call reads and writes for each element, without the scales. */
static double bits_moved(const bench_job *job) {
    double x_bits = bits_per_element(job->x.type);
    if (job->what.op == LINEAR_PACK) return 2 * x_bits;
    return is_product(job->what.op) ? x_bits : x_bits + lq_type_bits(job->y.type);
}

/* In GFLOP/s if the job has flops, and otherwise in GB/s. */
static double speed(const bench_job *job, double ns) {
    if (job->flops > 0) return job->flops / (double)(job->rows * job->cols) / ns;
    return bits_moved(job) / 8.0 / ns;
}

static void print_json(const bench_job *job, const bench_race *race) {
    double ns = race_result(race, job, LIBRARY);
    printf("{\"case\": \"%s\", \"isa\": \"%s\", \"size\": \"%s\", \"threads\": %d, "
           "\"shape\": [%lld, %lld], \"ns\": %.4g, \"limit_ns\": %.4g, \"%s\": %.4g, ",
           job->what.name, lq_isa_name(job->context.isa), size_name(job->size),
           job->context.threads, (long long)job->rows, (long long)job->cols, ns,
           race_result(race, job, LIMIT), job->flops > 0 ? "gflops" : "gb_per_s", speed(job, ns));
    if (job->kernel) printf("\"kernel\": \"%s\", ", job->kernel);
    if (job->context.threads > 1)
        printf("\"one_thread_ns\": %.4g, ", race_result(race, job, ONE_THREAD));
    if (job->ordinary) printf("\"ordinary_ns\": %.4g, ", race_result(race, job, ORDINARY));
    if (job->what.weights.name && job->packed.size)
        printf("\"packed_bytes\": %zu, ", job->packed.size);
    fputs("\"peers\": {", stdout);
    int peers = 0;
    for (const race_entrant *peer = race->entrants; peer < race->entrants + race->count; peer++)
        if (names_a_peer(peer))
            printf("%s\"%s\": %.4g", peers++ ? ", " : "", peer->name,
                   race_result(race, job, peer->name));
    fputs("}}", stdout);
}

static void print_row(const bench_job *job, const bench_race *race) {
    double ns = race_result(race, job, LIBRARY), limit = race_result(race, job, LIMIT);
    printf("%-43s %-11s %-6s %7.4f %6.1f %-5s %7.4f %4.0f%%", job->what.name,
           lq_isa_name(job->context.isa), size_name(job->size), ns, speed(job, ns),
           job->flops > 0 ? "GF/s" : "GB/s", limit, 100 * limit / ns);
    for (const race_entrant *rival = race->entrants; rival < race->entrants + race->count;
         rival++) {
        double time = race_result(race, job, rival->name);
        if (names_a_peer(rival) || !strcmp(rival->name, ONE_THREAD))
            printf("  %s %.4f (%.2fx)", rival->name, time, time / ns);
        else if (!strcmp(rival->name, ORDINARY))
            printf("  %.2f times the ordinary case's %.4f", ns / time, time);
    }
    if (job->kernel) printf("  [%s]", job->kernel);
    putchar('\n');
}

void report_result(bench_report *report, const bench_job *job, const bench_race *race) {
    if (isatty(STDERR_FILENO)) fputs("\033[K", stderr);
    if (report->json) {
        puts(report->done ? "," : "");
        print_json(job, race);
    } else {
        print_row(job, race);
    }
    fflush(stdout);
    report->done++;
}

void report_end(const bench_report *report) {
    if (report->json) puts("\n]");
    if (fflush(stdout) || ferror(stdout)) fail("can't write the results");
}
