/* The command's one output, a file or a folder, which appears whole or not at all.
 *
 * It is built in a hidden folder beside its place, and renamed when complete. Errors and signals
 * remove that folder. After SIGKILL, the next run with the same output does. */
#ifndef LANEQUANT_OUTPUT_H
#define LANEQUANT_OUTPUT_H

#include "io/files.h"

/* Dies if the output can't go to `path`. It will be a folder if the input is one. Where `path` is a
 * symbolic link, the output goes where that leads. Nothing is written yet. */
void output_prepare(const char *path, const char *input, bool replace);
/* Dies if writing the output would replace or change this further input, a file or a folder. */
void output_protect(const char *input);

/* Dies if the output exists and may not be replaced. */
void output_begin(void);
/* Creates a file inside the output folder, or with a NULL name the output file itself. It is no
 * more open to others than the input's file of that name. */
file output_create(const char *name);
void output_commit(void);

#endif
