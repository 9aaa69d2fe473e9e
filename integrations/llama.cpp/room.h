/* What Linux says about this process's memory. */
#ifndef GGML_LANEQUANT_ROOM_H
#define GGML_LANEQUANT_ROOM_H

#include <stdbool.h>
#include <stdint.h>

/* How many more bytes it can have, by the machine's memory, its control groups and its ulimits.
 * Files that the system has cached count as free. /proc and /sys are read under `root`, which is ""
 * but in tests. */
int64_t room_in_memory(const char *root);

bool has_locked_memory(void);

#endif
