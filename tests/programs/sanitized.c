/* Each letter on stdin does what some sanitizer objects to. With an argument, every run does one such thing first. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTION __attribute__((noinline))

char table[4];
volatile int sink, largest = 0x7fffffff, four = 4;
int *volatile nowhere;

FUNCTION void always(void) { sink = largest + 1; }
FUNCTION void always_past(void) { sink = ((volatile char *)malloc(4))[four]; }
FUNCTION void shift(void) { sink = 1 << (four * 10); }
FUNCTION void store(void) { *nowhere = 1; }
FUNCTION void compare(void) { sink = memcmp(table, "\0\0\0\0\0\0\0\0", four + 1); }
FUNCTION void past(void) { ((volatile char *)malloc(4))[four] = 1; }

FUNCTION void decide(void) {
    if (*(volatile int *)malloc(4))
        puts("");
}

int main(int count, char **arguments) {
    if (count > 1)
        arguments[1][0] == 'u' ? always() : always_past();
    for (int letter; (letter = getchar()) != EOF;) {
        if (letter == 's') shift();
        if (letter == 'n') store();
        if (letter == 'c') compare();
        if (letter == 'p') past();
        if (letter == 'd') decide();
        if (letter == 'e') fputs("a.c:1:1: runtime error: echoed\n    #0 0x1 (/elsewhere+0x1)\n", stderr);
    }
    return 0;
}
