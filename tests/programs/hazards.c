/* One fault for each kind of value that can break an operation. No branch leads to any of them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNIT __attribute__((noipa))

static int table[16];

UNIT static int divide(int divisor) { return 1000 / (divisor - 73519); }
UNIT static int look_up(long index) { return table[index]; }

UNIT static int copy(size_t length) {
    static const char source[1024] = "source";
    char target[32];
    memcpy(target, source, length);
    return puts(target);
}

int main(int argc, char **argv) {
    long number;
    if (argc < 2 || scanf("%ld", &number) != 1)
        return 2;
    table[argc] = argc;
    return (*argv[1] == 'd' ? divide(number) : *argv[1] == 'l' ? look_up(number) : copy(number)) == 7;
}
