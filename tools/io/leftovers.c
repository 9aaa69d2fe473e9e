#include "io/leftovers.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "io/console.h"

/* A signal handler may not list a folder, so we keep a list of what it holds. The newest path comes
 * first, which puts each file before its folder. */
typedef struct leftover {
    struct leftover *older;
    char path[];
} leftover;

static leftover *_Atomic newest;
static pthread_t main_thread;
static sigset_t usual_mask;

void leftovers_add(const char *path) {
    size_t size = strlen(path) + 1;
    leftover *added = allocate(1, sizeof(leftover) + size);
    memcpy(added->path, path, size);
    added->older = newest;
    newest = added;
}

static void remove_all(void) {
    for (const leftover *next = newest; next; next = next->older)
        if (unlink(next->path)) rmdir(next->path);
}

static void on_signal(int number) {
    /* The main thread does the removing, so that it can't create another file meanwhile. */
    if (!pthread_equal(pthread_self(), main_thread)) {
        pthread_kill(main_thread, number);
        for (;;) pause();
    }
    remove_all();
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

void leftovers_watch(void) {
    main_thread = pthread_self();
    on_death(remove_all);
    atexit(remove_all);
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then an error like a full disk */

    static char spare_stack[1 << 16]; /* for the signal that the usual stack is full */
    stack_t stack;
    if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE)
        sigaltstack(&(stack_t){.ss_sp = spare_stack, .ss_size = sizeof spare_stack}, NULL);

    struct sigaction ours = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, current;
    sigfillset(&ours.sa_mask);
    for (int number = 1; number < NSIG; number++) {
        /* What nohup ignores, or a sanitizer handles, stays so. */
        bool untouched = sigaction(number, NULL, &current) == 0 && current.sa_handler == SIG_DFL;
        if (untouched && ends_the_process(number)) sigaction(number, &ours, NULL);
    }
}

void leftovers_hold_signals(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &usual_mask);
}

void leftovers_keep(void) {
    while (newest) {
        leftover *first = newest;
        newest = first->older;
        free(first);
    }
}

void leftovers_release_signals(void) { pthread_sigmask(SIG_SETMASK, &usual_mask, NULL); }
