/* Keeps an output from being open to anyone to whom its input is closed. */
#ifndef LANEQUANT_PERMISSIONS_H
#define LANEQUANT_PERMISSIONS_H

#include <stdbool.h>
#include <sys/types.h>

typedef struct permissions {
    mode_t mode;
    gid_t group; /* to which the mode's group bits belong, or ANY_GROUP */
} permissions;

#define ANY_GROUP ((gid_t)(-1))
#define UNRESTRICTED ((permissions){0777, ANY_GROUP})

/* Narrows `allowed` to what `name` inside the model allows, or with an empty name the model's own
 * folder or file. Returns false, and changes nothing, if there is no such thing. */
bool permissions_narrow(permissions *allowed, const char *model, const char *name);
/* Takes from a new file or folder what isn't allowed. It gets the group too, or else a mode that is
 * safe without it. Returns false with errno set. */
bool permissions_settle(const char *path, permissions allowed);

#endif
