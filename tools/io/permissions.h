/* Keeps an output from being open to anyone to whom its input is closed. */
#ifndef LANEQUANT_PERMISSIONS_H
#define LANEQUANT_PERMISSIONS_H

#include <sys/types.h>

typedef struct permissions {
    mode_t mode;
    gid_t group; /* to which the mode's group bits belong */
} permissions;

/* Those of `name` inside the folder, or with an empty name those of the folder or file itself. If
 * there is nothing of that name, they are the folder's without the right to execute. */
permissions permissions_of(const char *folder, const char *name);
/* What both allow. */
permissions permissions_shared(permissions a, permissions b);
/* Finishes a file or folder that was created with this mode: it gets the group too, or else a mode
 * that is safe without it. */
void permissions_settle(const char *path, permissions wanted);

#endif
