/* An output, a file or a folder, which appears whole or not at all.
 *
 * Its draft is built in a private, hidden folder, and renamed when complete. An error or a signal
 * removes that folder. After SIGKILL, the next output to the same place does.
 *
 *     output_prepare, output_begin, output_create for each file, output_commit, output_close
 */
#ifndef LANEQUANT_OUTPUT_H
#define LANEQUANT_OUTPUT_H

#include "checkpoints/output/files.h"
#include "checkpoints/output/leftovers.h"

#define STAGING_SUFFIX ".lanequant-partial"

typedef struct output {
    short_text given;   /* the path as the user wrote it */
    short_text input;   /* the model that it is made from, or "" */
    short_text place;   /* the given path, absolute and without links */
    short_text staging; /* the hidden folder */
    short_text draft;   /* the output, inside it; other code may add files to it too */
    bool is_folder, force;
    bool begun;
    int lock; /* the hidden folder's descriptor, whose lock keeps other runs out */
    leftover record;
} output;

/* Refuses if the output can't go to `path`, and writes nothing. It goes where a link leads.
 *
 * With an `input`, it is a file or folder as that is, and no more open than that. Anything at its
 * place is replaced as a whole, if `force` and replaced.h allow.
 *
 * Without one, it is a folder, and it may join the files of an existing one. Only a model there,
 * and files with the same names, need `force`. A refusal for lack of that has the number EEXIST. */
bool output_prepare(output *out, const char *path, const char *input, bool force, problem *why);
/* The same for a GGUF file, which the caller writes. The input is one of the model's files. */
bool output_prepare_gguf(output *out, const char *path, const char *input, bool force,
                         problem *why);
/* Refuses if writing the output would replace or change this further input, a file or a folder. */
bool output_protect(const output *out, const char *input, problem *why);
/* Refuses if this file of the output's place exists, unless there is `force`. An empty name is the
 * place itself, and NULL is no file. */
bool output_may_replace(const output *out, const char *name, problem *why);

bool output_begin(output *out, problem *why);
/* Creates a file inside the output folder, or with an empty name the output file itself. */
bool output_create(const output *out, const char *name, file *created, problem *why);
/* Removes the draft, or after output_commit (commit.h) what was replaced.
 * Call it however the rest went. */
void output_close(output *out);

#endif
