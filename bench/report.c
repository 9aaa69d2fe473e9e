#define _POSIX_C_SOURCE 200809L
#include "report.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

const char *size_name(int size) { return size == IN_CACHE ? "cache" : "memory"; }

/* Arm's kernel gives no model name, and a virtual machine often gives a vague one. */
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
    struct utsname system;
    fprintf(to, "CPU: %s (%s%s)\n", name, uname(&system) ? "unknown" : system.machine, details);
}

void report_begin(const bench_report *report, int threads) {
    print_cpu(report->json ? stderr : stdout);
    if (report->json) {
        putchar('[');
        return;
    }
    printf("lanequant %s on %d thread%s. Times are nanoseconds per element.\n\n", lq_version(),
           threads, threads == 1 ? "" : "s");
    printf("%-42s %-11s %-6s %7s %12s %7s %5s  %s\n", "case", "isa", "size", "time", "speed",
           "limit", "share", "peers: time (lanequant's speed-up)");
}

/* A terminal gets one line that rewrites itself. Elsewhere a table's rows show the progress, and
 * long JSON runs log every tenth result. */
void report_progress(const bench_report *report, const bench_job *job) {
    bool terminal = isatty(STDERR_FILENO);
    if (terminal || (report->json && report->done % 10 == 9))
        fprintf(stderr, "[%d/%d] %s%c", report->done + 1, report->total, job->what.name,
                terminal ? '\r' : '\n');
}

void report_result(bench_report *report, const bench_job *job, const bench_race *race) {
    double ns = race_result(race, job, LIBRARY), limit = race_result(race, job, LIMIT);
    double alone = race_result(race, job, ONE_THREAD);
    int bits = lq_type_bits(job->x.type) + (job->what.op == MATMUL ? 0 : lq_type_bits(job->y.type));
    double gb_per_s = bits / 8.0 / ns, gflops = job->flops / (double)(job->rows * job->cols) / ns;
    const char *name = job->what.name, *isa = lq_isa_name(job->context.isa);

    if (isatty(STDERR_FILENO)) fputs("\033[K", stderr);
    if (report->json) {
        printf("%s\n{\"case\": \"%s\", \"isa\": \"%s\", \"size\": \"%s\", \"threads\": %d, "
               "\"shape\": [%lld, %lld], \"ns\": %.4g, \"limit_ns\": %.4g, \"%s\": %.4g, ",
               report->done ? "," : "", name, isa, size_name(job->size), job->context.threads,
               (long long)job->rows, (long long)job->cols, ns, limit,
               gflops > 0 ? "gflops" : "gb_per_s", gflops > 0 ? gflops : gb_per_s);
        if (job->context.threads > 1) printf("\"one_thread_ns\": %.4g, ", alone);
        fputs("\"peers\": {", stdout);
    } else {
        printf("%-42s %-11s %-6s %7.4f %6.1f %-5s %7.4f %4.0f%%", name, isa, size_name(job->size),
               ns, gflops > 0 ? gflops : gb_per_s, gflops > 0 ? "GF/s" : "GB/s", limit,
               100 * limit / ns);
        if (job->context.threads > 1) printf("  %s %.3f (%.2fx)", ONE_THREAD, alone, alone / ns);
    }
    const char *previous = "";
    for (const race_entrant *peer = race->entrants; peer < race->entrants + race->count; peer++) {
        if (!is_peer(peer) || !strcmp(peer->name, previous)) continue;
        double peer_ns = race_result(race, job, peer->name);
        if (report->json)
            printf("%s\"%s\": %.4g", *previous ? ", " : "", peer->name, peer_ns);
        else
            printf("  %s %.3f (%.2fx)", peer->name, peer_ns, peer_ns / ns);
        previous = peer->name;
    }
    fputs(report->json ? "}}" : "\n", stdout);
    fflush(stdout);
    report->done++;
}

void report_end(const bench_report *report) {
    if (report->json) puts("\n]");
    if (fflush(stdout) || ferror(stdout)) fail("can't write the results");
}
