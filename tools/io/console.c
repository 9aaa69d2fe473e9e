#include "io/console.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "checkpoints/files/printable.h"
#include "checkpoints/output/leftovers.h"

static void print_escaped(FILE *stream, const char *format, va_list values) {
    char line[8192], shown[4 * sizeof line];
    vsnprintf(line, sizeof line, format, values);
    make_printable(line, shown);
    fprintf(stream, "%s\n", shown);
}

void print_line(const char *format, ...) {
    va_list values;
    va_start(values, format);
    print_escaped(stdout, format, values);
    va_end(values);
}

void print_json(json_t *value) {
    if (!value) die("a name is not UTF-8, so JSON can't hold it");
    json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    json_decref(value);
}

size_text format_size(int64_t bytes) {
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double size = (double)bytes;
    int unit = 0;
    for (; size >= 1000; unit++) size /= 1000;
    size_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", unit > 0, size, units[unit]);
    return result;
}

static void last_words(const char *format, va_list values) {
    static atomic_flag dying = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&dying)) pause(); /* another thread is ending the process */
    fflush(stdout);
    fputs(isatty(STDERR_FILENO) ? "\r\033[Klanequant: " : "lanequant: ", stderr);
    print_escaped(stderr, format, values);
    leftovers_remove_all();
}

void die(const char *format, ...) {
    va_list values;
    va_start(values, format);
    last_words(format, values);
    va_end(values);
    _exit(1); /* not exit, whose handlers would run while other threads still work */
}

void die_of_usage(const char *format, ...) {
    va_list values;
    va_start(values, format);
    last_words(format, values);
    va_end(values);
    _exit(2);
}

void die_of_errno(const char *path) { die("%s: %s", path, strerror(errno)); }

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    if (!memory) die("out of memory");
    return memory;
}

void *reallocate(void *memory, size_t count, size_t size) {
    void *moved = realloc(memory, (count ? count : 1) * size);
    if (!moved) die("out of memory");
    return moved;
}

char *new_text(const char *format, ...) {
    char *text;
    va_list values;
    va_start(values, format);
    int length = vasprintf(&text, format, values);
    va_end(values);
    if (length < 0) die("out of memory");
    return text;
}

double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static void *allocate_json(size_t size) { return reallocate(NULL, size, 1); }

void prepare_for_limits(void) {
    json_set_alloc_funcs(allocate_json, free); /* so that building a value can't fail */
    signal(SIGXFSZ, SIG_IGN);                  /* a write then fails, as on a full disk */
    static char spare_stack[1 << 16];          /* for the signal that the usual stack is full */
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);
}
