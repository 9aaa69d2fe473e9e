/* ggml's FLASH_ATTN_EXT, which lq_attention computes on the cache where it lies. */
#ifndef GGML_LANEQUANT_ATTENTION_H
#define GGML_LANEQUANT_ATTENTION_H

#include "runner.h"

#include <ggml.h>

/* NULL if we accept the node. */
const char *why_decline_attention(const struct ggml_tensor *node);

bool compute_attention(node_runner *runner, const struct ggml_tensor *node);

#endif
