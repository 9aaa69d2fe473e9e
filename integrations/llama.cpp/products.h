/* The nodes that use a packed weight: products, and look-ups of embeddings. */
#ifndef GGML_LANEQUANT_PRODUCTS_H
#define GGML_LANEQUANT_PRODUCTS_H

#include "runner.h"

#include <ggml.h>

bool accepts_use_of_weight(const struct ggml_tensor *node);

bool compute_product(node_runner *runner, const struct ggml_tensor *node);
bool look_up_rows(node_runner *runner, const struct ggml_tensor *node);

#endif
