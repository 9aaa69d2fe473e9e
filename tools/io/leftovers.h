/* Removes the files of an unfinished output, however the process comes to its end: by an error, by
 * a signal, or by a library that calls exit, as OpenMP does when it can't start a thread. */
#ifndef LANEQUANT_LEFTOVERS_H
#define LANEQUANT_LEFTOVERS_H

/* Only the main thread calls these. The first installs the handlers. */
void leftovers_watch(void);
/* Call this before making the file or folder, so that no moment leaves it unrecorded. */
void leftovers_add(const char *path);
/* Forgets all paths, so that none is removed. */
void leftovers_keep(void);

/* Signals are delayed between these two, for a step that must not be cut short. */
void leftovers_hold_signals(void);
void leftovers_release_signals(void);

#endif
