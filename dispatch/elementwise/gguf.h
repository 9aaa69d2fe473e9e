/* Decoding GGUF's block types, on the caller's threads. */
#ifndef LQ_DISPATCH_ELEMENTWISE_GGUF_H
#define LQ_DISPATCH_ELEMENTWISE_GGUF_H

#include "dispatch/tasks.h"

void lq_run_gguf_decoding(const lq_runner *runner, lq_tile tile);

#endif
