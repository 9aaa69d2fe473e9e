/* Which of a model's weights we take, and the line in llama.cpp's log that says so. llama.cpp never
 * tells a device about a model as such, so the ledger follows the order of its calls. */
#ifndef GGML_LANEQUANT_LEDGER_H
#define GGML_LANEQUANT_LEDGER_H

#include <ggml.h>

/* A model may be about to load: its first offer will start a new ledger. False if we want none. */
bool expect_model(void);

/* Answers the offer of a weight, which llama.cpp would use as the node does. */
bool take_weight(const struct ggml_tensor *weight, const struct ggml_tensor *node);

/* After the last offer, whether there is memory for the model. One that is larger than that can
 * still run from its mapped file, and is then given back whole. */
bool model_fits(void);
void give_model_back(void);

/* Whether the latest model is one of --fit's trials, whose weights are never given memory. We can
 * tell only if we have taken some. */
bool is_trial(void);

/* Writes the latest model's line, unless it has been written. NULL means that we take attention. */
void report_model(const char *why_no_attention);

#endif
