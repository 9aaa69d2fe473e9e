#ifndef BENCH_FAIL_H
#define BENCH_FAIL_H

/* Prints a message and exits. */
void fail(const char *format, ...) __attribute__((noreturn, format(printf, 1, 2)));

#endif
