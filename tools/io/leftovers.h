/* Removes the files of an unfinished output, however the process comes to its end: by an error, by
 * a signal, or by a library that calls exit, as OpenMP does when it can't start a thread. */
#ifndef LANEQUANT_LEFTOVERS_H
#define LANEQUANT_LEFTOVERS_H

/* Only the main thread calls these. */
void leftovers_watch(void);
/* Call this before making the file or folder, so that no moment leaves it unrecorded. */
void leftovers_add(const char *path);
/* Delays signals, for a step that must not be cut short, until leftovers_release. */
void leftovers_hold_signals(void);
/* From now on nothing is removed. */
void leftovers_keep(void);
void leftovers_release(void);

#endif
