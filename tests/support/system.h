/* What the tests need from the operating system, on POSIX and on Windows. Failures abort. */
#ifndef TESTS_SYSTEM_H
#define TESTS_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Pages that crash whatever touches them, until `allow_access` says otherwise. */
uint8_t *map_pages(size_t size);
void allow_access(uint8_t *first, size_t size, bool writable);
void unmap_pages(uint8_t *first, size_t size);

void set_variable(const char *name, const char *value);

/* Whether body(argument) returns true in a new process. Windows has no fork, so there the process
 * runs the named test again up to this call, and only the argument tells its calls apart. */
bool holds_in_new_process(const char *test_name, bool (*body)(const char *), const char *argument);

#endif
