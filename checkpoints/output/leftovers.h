/* Removes the folders of unfinished outputs if the process ends early: by a signal that the program
 * doesn't handle itself, or by a library that calls exit, as OpenMP does when it can't start a
 * thread. */
#ifndef LANEQUANT_LEFTOVERS_H
#define LANEQUANT_LEFTOVERS_H

#include <sys/types.h>

typedef struct leftover {
    const char *path;
    pid_t maker; /* a forked child must leave its parent's folders alone */
    struct leftover *older;
} leftover;

/* Between these two, signals wait and no other thread changes an output. They don't nest. */
void leftovers_hold(void);
void leftovers_release(void);

/* Call these only while holding. The record must stay where it is until it is forgotten. */
void leftovers_add(leftover *record, const char *path);
void leftovers_forget(leftover *record);

/* For a program that is about to call _exit. It starts holding, and never releases. */
void leftovers_remove_all(void);

/* Removes a file, or a folder with all that it holds, as far as it can. It follows no link. The
 * path starts from the open folder `parent`, which may be AT_FDCWD. */
void remove_tree(int parent, const char *path);

#endif
