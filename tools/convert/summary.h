/* What a conversion tells its user. */
#ifndef LANEQUANT_SUMMARY_H
#define LANEQUANT_SUMMARY_H

#include "checkpoints/output/extras.h"
#include "convert/fill.h"
#include "options.h"

/* For --dry-run: one line for each weight. */
void print_plan(const plan *p);
void print_result(const plan *p, const errors *total);
/* The input's other files. */
void print_files(const extras *files, bool dry_run);
/* For --dry-run: the set of files that --force would remove. */
void print_replaced(json_t *replaced);
void print_speed(const options *given, int64_t bytes_in, int64_t bytes_out, double seconds,
                 int threads);
void print_next_step(const options *given, const plan *p);

#endif
