#include "io/models.h"

#include <sys/resource.h>

#include "io/console.h"

/* All shards stay open, and some models have more than the usual soft limit of 1024. */
static void allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit)) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

void open_checkpoint(checkpoint *model, const char *path) {
    allow_many_files();
    problem why;
    if (!checkpoint_open(model, path, &why)) die("%s", why.message);
}

void open_weights(checkpoint *model, const char *path, const block *given, weights *found) {
    open_checkpoint(model, path);
    problem why;
    if (!weights_find(model, given, found, &why)) die("%s: %s", path, why.message);
}
