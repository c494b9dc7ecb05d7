/* The first letter of its input chooses a bug, or none. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

APART static void give_up(void) { abort(); }

APART static int divide(int by) { return 100 / by; }

/* The damage shows later, in a place that depends on the input, or not at all. */
APART static void overflow(const char *text) {
    char *name = malloc(24), **next = malloc(sizeof *next);
    *next = name;
    for (size_t index = 0; text[index]; index++)
        name[index] = text[index];
    if (text[1] == 'p')
        puts(*next);
    free(next);
}

APART static void wait_for(long milliseconds) {
    for (volatile long turn = 0; milliseconds < 0 || turn < milliseconds * 300000; turn++)
        continue;
}

int main(int argc, char **argv) {
    char text[128] = "";
    FILE *input = argc > 1 ? fopen(argv[1], "r") : stdin;
    if (!input || !fgets(text, sizeof text, input))
        return 1;
#ifndef FIXED
    if (text[0] == 'a')
        give_up();
#endif
    if (text[0] == 'd')
        return divide(text[0] - 'd');
    if (text[0] == 'o')
        overflow(text);
    if (text[0] == 'w')
        wait_for(text[1] == '!' ? -1 : 400);
    if (text[0] == '/')
        return !fopen(text, "r");
    return 0;
}
