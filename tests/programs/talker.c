/* Prints something else for each first letter of stdin, and none of it is the same on every day and machine. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <x86intrin.h>

#ifndef WORD
#define WORD "plain"
#endif

int main(int argc, char **argv) {
    unsigned long long chance = 0;
    int letter = getchar();
    if (letter == 'n')
        printf("usage: %s\n", argv[0]);
    else if (letter == 't')
        printf("%ld\n", (long)time(NULL));
    else if (letter == 'e')
        printf("%s\n", getenv("LANG"));
    else if (letter == 'l')
        for (int line = 0; line < 300000; line++)
            puts(line == 299999 ? WORD : "long");
    else if (letter == 'u') {
        while (!_rdrand64_step(&chance))
            continue;
        printf("%llu\n", chance);
    } else if (letter == 'w')
        printf("%d\n", argc > 1 && fopen(argv[1], "w"));
    else
        printf("one\n%s\nthree\n", WORD);
    return 0;
}
