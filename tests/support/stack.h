/* Measures how much stack a function uses. */
#ifndef TESTS_STACK_H
#define TESTS_STACK_H

/* Runs body(argument), and returns how many bytes deep it wrote, up to 64 KiB. The result is 0 in
 * builds whose frames are not the shipped ones: with a sanitizer, or with emulated vectors. */
int stack_used_by(void *(*body)(void *), void *argument);

#endif
