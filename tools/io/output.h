/* The command's one output, a file or a folder, which appears whole or not at all.
 *
 * It is built in a hidden folder beside its place, and renamed when complete. Errors and signals
 * remove that folder. After SIGKILL, the next run with the same output does. */
#ifndef LANEQUANT_OUTPUT_H
#define LANEQUANT_OUTPUT_H

#include "io/files.h"

/* Dies if the output can't go to `path`. Nothing is written yet. */
void output_prepare(const char *path, bool folder, bool replace);
/* Dies if writing the output would replace or change this file or folder. */
void output_protect(const char *input);

/* Dies if the output exists and may not be replaced. */
void output_begin(void);
/* Creates a file inside the output folder, or with a NULL name the output file itself. */
file output_create(const char *name);
/* Dies if the user has asked the command to stop. Long loops call this. */
void output_check_signals(void);
void output_commit(void);

#endif
