#include "checkpoints/output/leftovers.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "checkpoints/files/text.h"

/* ---- Removing ------------------------------------------------------------------------------ */

// NOLINTNEXTLINE(misc-no-recursion): the limit on open files bounds it
static void remove_entry(int folder, const char *name) {
    if (!is_listed(name, LIST(".", ".."))) remove_tree(folder, name);
}

/* Closes the folder too. */
// NOLINTNEXTLINE(misc-no-recursion)
static void remove_entries(int folder) {
#ifdef __GLIBC__ /* Unlike readdir, this needs no malloc, which a signal may have interrupted. */
    _Alignas(struct dirent64) char entries[2048];
    for (ssize_t size; (size = getdents64(folder, entries, sizeof entries)) > 0;)
        for (char *at = entries; at < entries + size; at += ((struct dirent64 *)at)->d_reclen)
            remove_entry(folder, ((struct dirent64 *)at)->d_name);
    close(folder);
#else
    DIR *entries = fdopendir(folder);
    for (struct dirent *next; entries && (next = readdir(entries));)
        remove_entry(folder, next->d_name);
    entries ? closedir(entries) : close(folder);
#endif
}

// NOLINTNEXTLINE(misc-no-recursion)
void remove_tree(int parent, const char *path) {
    /* Another thread of the program may still be adding files. */
    for (int tries = 0; tries < 3 && unlinkat(parent, path, 0); tries++) {
        int folder = openat(parent, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (folder < 0) return;
        remove_entries(folder);
        if (unlinkat(parent, path, AT_REMOVEDIR) == 0 || errno != ENOTEMPTY) return;
    }
}

/* ---- The list, and the lock that guards it ------------------------------------------------- */

/* A signal handler can't take a mutex. The lock is a process's ID, so that it doesn't stay locked
 * in a child that was forked meanwhile. */
static _Atomic pid_t holder;
static sigset_t holders_mask;
static leftover *newest;

void leftovers_hold(void) {
    sigset_t all, usual;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &usual);
    for (pid_t self = getpid(); atomic_exchange(&holder, self) == self;) poll(NULL, 0, 1);
    holders_mask = usual;
}

void leftovers_release(void) {
    sigset_t usual = holders_mask;
    holder = 0;
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}

void leftovers_remove_all(void) {
    leftovers_hold();
    for (const leftover *next = newest; next; next = next->older)
        if (next->maker == getpid()) remove_tree(AT_FDCWD, next->path);
}

static void on_exit_call(void) {
    leftovers_remove_all();
    leftovers_release();
}

/* ---- Signals ------------------------------------------------------------------------------- */

static void on_signal(int number) {
    leftovers_remove_all();
    signal(number, SIG_DFL);
    raise(number); /* ending by the signal lets a shell stop its script too */
}

static bool ends_the_process(int number) {
#ifdef SIGINFO /* the BSDs ignore these two */
    if (number == SIGINFO || number == SIGIO) return false;
#endif
    return number != SIGCHLD && number != SIGCONT && number != SIGURG && number != SIGWINCH &&
           number != SIGTSTP && number != SIGTTIN && number != SIGTTOU;
}

/* What nohup ignores, or Python or a sanitizer handles, stays so. */
static void replace_handlers(void (*old)(int), void (*handler)(int)) {
    struct sigaction wanted = {.sa_handler = handler, .sa_flags = SA_ONSTACK}, current;
    sigfillset(&wanted.sa_mask);
    for (int number = 1; number < NSIG; number++) {
        if (!ends_the_process(number) || sigaction(number, NULL, &current)) continue;
        if (current.sa_handler == old) sigaction(number, &wanted, NULL);
    }
}

void leftovers_add(leftover *record, const char *path) {
    static bool watching_exit;
    if (!watching_exit) watching_exit = atexit(on_exit_call) == 0;
    replace_handlers(SIG_DFL, on_signal);
    *record = (leftover){path, getpid(), newest};
    newest = record;
}

void leftovers_forget(leftover *record) {
    for (leftover **link = &newest; *link; link = &(*link)->older) {
        if (*link != record) continue;
        *link = record->older;
        break;
    }
    if (!newest) replace_handlers(on_signal, SIG_DFL);
}
