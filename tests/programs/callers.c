/* Bugs that are reached in several ways, and helpers that several bugs share. Stdin is a way and a bug. */
#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTION __attribute__((noinline))
#define INLINED __attribute__((always_inline)) static inline

volatile int zero, sink;
char input[200];

FUNCTION void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    abort();
}

FUNCTION void require(int holds) {
    if (!holds)
        abort();
}

FUNCTION void divide(void) { sink = 7 / zero; }
INLINED void store(void) { *(volatile char *)(long)zero = 1; }

FUNCTION void asserts(void) {
    assert(zero);
    sink = 2;
}

FUNCTION void twice(int bug) {
    if (bug == 'x') sink = *(volatile int *)(long)zero;
    if (bug == 'y') sink = ((volatile short *)(long)zero)[4];
}

FUNCTION void dies(int bug) {
    if (bug == '1') die("one %d\n", bug);
    sink = 3;
}

FUNCTION void dies_too(int bug) {
    if (bug == '2') die("two %d\n", bug);
    sink = 4;
}

FUNCTION void requires(int bug) {
    require(bug != '3');
    require(bug != '4');
    sink = 5;
}

FUNCTION volatile char *dangling(void) {
    char *block = malloc(8);
    free(block);
    sink = 9;
    return block;
}

FUNCTION void dangles(int way) {
    volatile char *block = dangling();
    if (way == 'a') sink = block[0];
    if (way == 'b') sink = block[1] + 1;
    if (way == 'c') sink = block[2] + 2;
}

/* The return address becomes one at which nothing is mapped, one of data, or none that a processor takes. */
#define SMASH(name)                                                                            \
    FUNCTION void name(int way) {                                                              \
        long targets[] = {0x414141, (long)"\xf4", 0x4141414141414141};                     \
        ((volatile long *)__builtin_frame_address(0))[1] = targets[way - 'a'];                 \
    }
SMASH(smash)
SMASH(smash_too)

INLINED void reach(int way, int bug) {
    if (bug == 'd') divide();
    if (bug == 'i') store();
    if (bug == 'a') asserts();
    if (bug == 'f') dangles(way);
    if (bug == 's') smash(way);
    if (bug == 't') smash_too(way);
    twice(bug), dies(bug), dies_too(bug), requires(bug);
}

FUNCTION void first(int bug) { reach('a', bug), sink = 6; }
FUNCTION void second(int bug) { reach('b', bug), sink = 7; }
FUNCTION void third(int bug) { reach('c', bug), sink = 8; }

int main(void) {
    fread(input, 1, sizeof input, stdin);
    if (input[0] == 'a') first(input[1]);
    if (input[0] == 'b') second(input[1]);
    if (input[0] == 'c') third(input[1]);
    return 0;
}
