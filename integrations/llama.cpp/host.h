/* The program that has loaded us, and what its user has asked for. Whatever llama.cpp can do alone, it
 * must do with the plug-in, and no slower. Where we can't be sure of that, we step aside. */
#ifndef GGML_LANEQUANT_HOST_H
#define GGML_LANEQUANT_HOST_H

#include <ggml-backend.h>

#define NAME "lanequant"

/* Writes a line to llama.cpp's log. */
GGML_ATTRIBUTE_FORMAT(2, 3) void say(enum ggml_log_level level, const char *format, ...);

/* If not, it says why, once. */
bool can_serve_host(void);

/* What LANEQUANT_TAKE names is taken even against our rules, and what it leaves out is left. */
typedef enum user_choice { BY_THE_RULES, TAKE, LEAVE } user_choice;
typedef struct user_choices {
    user_choice weights, attention;
} user_choices;
user_choices chosen_by_user(void);

void *cpu_procedure(ggml_backend_dev_t cpu, const char *name);

bool host_has_gpu(void);

/* The name of ggml's special kernels for this CPU, such as "AMX", if they would take the weight that
 * the node uses. The weight must have an empty buffer, as it does when llama.cpp offers it. */
const char *rival_for(const struct ggml_tensor *weight, const struct ggml_tensor *node);

#endif
