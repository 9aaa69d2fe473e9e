/* What one of llama.cpp's contexts needs for itself, to compute nodes. */
#ifndef GGML_LANEQUANT_RUNNER_H
#define GGML_LANEQUANT_RUNNER_H

#include <lanequant.h>

typedef struct node_runner {
    lq_context context;
    lq_buffer workspace;
    lq_error error; /* why a function that was given the runner returned false */
} node_runner;

/* It uses no more than there are cores: the others would only wait for a turn. */
void use_threads(lq_context *context, int threads);

/* Ends the calling thread's OpenMP team. A child of fork would wait for its members for ever. */
void dismiss_threads(void);

/* Grows the workspace to a size that lanequant has given, in which 0 means an error. */
bool reserve_workspace(node_runner *runner, size_t size);

/* Always false. */
bool out_of_memory(node_runner *runner);

#endif
