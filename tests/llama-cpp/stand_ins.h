/* Stand-ins for hardware that few machines have. llama.cpp treats them as the real thing, and they
 * compute with ggml's CPU back end, which must be loaded. */
#ifndef STAND_INS_H
#define STAND_INS_H

/* Adds a GPU with memory of its own. There can be two. */
void add_gpu(void);

/* Gives the CPU an extra buffer type called AMX. */
void add_amx(void);

#endif
