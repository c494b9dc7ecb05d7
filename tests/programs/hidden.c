/* Failures that end quietly, or that stand behind another. Each letter on stdin does one thing. */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa)) static

static volatile char sink;
static volatile int zero;
static void *volatile kept;

static void apologise(int signal) {
    fputs("internal error\n", stderr);
    exit(70);
}

static void give_up(int signal) { _exit(0); }

FUNCTION void null_pointer(void) { *(volatile char *)(long)zero = 1; }
FUNCTION void step(void) { sink = 0; }

FUNCTION void watched_loop(void) {
    signal(SIGALRM, give_up);
    ualarm(300000, 0);
    while (!sink)
        step();
}

FUNCTION void grow(void) {
    for (size_t size = 1 << 20; !sink; size *= 2)
        memset((kept = realloc(kept, size)) + size / 2, 1, size / 2);
}

FUNCTION void crash_late(void) {
    for (long turn = 0; turn < 100000000; turn++)
        sink = 0;
    sink = 7 / zero;
}

FUNCTION void write_padding(void) {
    volatile char *block = aligned_alloc(64, 36);
    block[36] = 1;
    free((char *)block);
}

FUNCTION void write_needed_padding(void) {
    volatile char *block = aligned_alloc(64, 36);
    if ((uintptr_t)block % 64 == 0)
        block[40] = 1;
}

FUNCTION void overflow(void) { ((volatile char *)malloc(5))[5] = 1; }
FUNCTION void overflow_always(void) { ((volatile char *)malloc(9))[9] = 1; }

FUNCTION void read_freed_always(void) {
    volatile char *block = calloc(9, 1);
    free((char *)block);
    sink = *block;
}

int main(int count, char **arguments) {
    signal(SIGSEGV, apologise);
    if (count > 1)
        overflow_always(), read_freed_always();
    for (int letter; (letter = getchar()) != EOF;) {
        if (letter == 'n') null_pointer();
        if (letter == 'w') watched_loop();
        if (letter == 'g') grow();
        if (letter == 'l') crash_late();
        if (letter == 'p') write_padding();
        if (letter == 'P') write_needed_padding();
        if (letter == 'o') overflow();
        if (letter == 'v') pause();
    }
    return 0;
}
