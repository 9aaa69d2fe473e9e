#include "support/system.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(bool succeeded, const char *step) {
    if (succeeded) return;
    fprintf(stderr, "A test could not %s\n", step);
    abort();
}

#if defined(_WIN32)
#include <process.h>
#include <windows.h>

uint8_t *map_pages(size_t size) {
    uint8_t *first = VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_NOACCESS);
    require(first, "map memory");
    return first;
}

void allow_access(uint8_t *first, size_t size, bool writable) {
    DWORD before;
    require(VirtualProtect(first, size, writable ? PAGE_READWRITE : PAGE_READONLY, &before),
            "protect memory");
}

void unmap_pages(uint8_t *first, size_t size) {
    (void)size;
    require(VirtualFree(first, 0, MEM_RELEASE), "unmap memory");
}

void set_variable(const char *name, const char *value) {
    require(_putenv_s(name, value) == 0, "set a variable");
}

bool holds_in_new_process(const char *test_name, bool (*body)(const char *), const char *argument) {
    enum { HELD = 42 }; /* not 0, with which a child that never reached the body would end */
    char program[MAX_PATH], marked[64];
    snprintf(marked, sizeof marked, "[%s]", argument); /* a variable can't be empty */
    const char *wanted = getenv("LANEQUANT_TEST_CHILD");
    if (wanted && strcmp(wanted, marked) == 0) _exit(body(argument) ? HELD : 1);
    if (wanted) return true;

    require(GetModuleFileNameA(NULL, program, sizeof program), "find its program");
    set_variable("LANEQUANT_TEST_CHILD", marked);
    const intptr_t status = _spawnl(_P_WAIT, program, "child", test_name, NULL);
    set_variable("LANEQUANT_TEST_CHILD", "");
    return status == HELD;
}

#else
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

uint8_t *map_pages(size_t size) {
    uint8_t *first =
        mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(first != MAP_FAILED, "map memory");
    return first;
}

void allow_access(uint8_t *first, size_t size, bool writable) {
    require(mprotect(first, size, PROT_READ | (writable ? PROT_WRITE : 0)) == 0, "protect memory");
}

void unmap_pages(uint8_t *first, size_t size) { require(munmap(first, size) == 0, "unmap memory"); }

void set_variable(const char *name, const char *value) {
    require(setenv(name, value, 1) == 0, "set a variable");
}

bool holds_in_new_process(const char *test_name, bool (*body)(const char *), const char *argument) {
    const pid_t child = fork();
    if (child == 0) _exit(!body(argument));
    int status = -1;
    waitpid(child, &status, 0);
    if (status) fprintf(stderr, "The child of %s has status 0x%X\n", test_name, status);
    return status == 0;
}
#endif
