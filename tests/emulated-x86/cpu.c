/* Takes the place of dispatch/cpu.c in the emulated build. */
#include "dispatch/cpu.h"

/* Every x86 feature: they come before Arm's. */
unsigned lq_cpu_features(void) { return CPU_NEON - 1; }
