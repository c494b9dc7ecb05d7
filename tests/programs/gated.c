/* Two functions that no run enters: a small one behind a flag, and a larger one behind a long computation. */
#include <stdio.h>

static volatile int verbose;

#define STEP(letter) if (*text == letter) putchar(*text++);

static void small(const char *text) {
    STEP('a') STEP('b') STEP('c')
}

static void large(const char *text) {
    STEP('d') STEP('e') STEP('f')
    small(text);
}

int main(void) {
    static char text[256];
    size_t length = fread(text, 1, sizeof text - 1, stdin);
    unsigned long hash = 0;
    for (int round = 0; round < 100; round++)
        for (size_t at = 0; at < length; at++)
            hash = (hash ^ hash >> 29) * 0x100000001b3 + text[at];
    if (verbose)
        small(text);
    if (hash == 0x61ecd25206a97eb4)
        large(text);
    return 0;
}
