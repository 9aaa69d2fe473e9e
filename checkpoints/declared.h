/* Finds what a model declares about its quantisation, wherever its quantiser put that. */
#ifndef LANEQUANT_DECLARED_H
#define LANEQUANT_DECLARED_H

#include "checkpoints/layouts/layout.h"

/* Every layout that a config can name or a weight can be marked with, ending with NULL. */
extern const layout *const layouts[];

/* Where config.json and params.json keep the quantisation's config. Both lists end with NULL. */
extern const char *const config_keys[], *const params_keys[];
/* Multimodal models may keep it inside this member instead. */
#define NESTED_CONFIG "text_config"

/* `given` is the user's block size, or NULL. A lone file uses the configs in its folder if it holds
 * codes (`has_codes`) and doesn't describe them itself. The caller frees the result, whether or not
 * this succeeds. */
bool declaration_read(const checkpoint *model, const block *given, bool has_codes, declaration *d,
                      problem *why);
void declaration_free(declaration *d);

/* Whether this is the tensor that flags one of ComfyUI's older files. */
bool is_comfy_flag(const char *name);

#endif
