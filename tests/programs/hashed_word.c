/* Aborts if stdin holds "xyzzy-plugh", of which it knows only a hash. It also compares with a word made at run time. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORD_LENGTH = 11 };

static uint64_t hash(const char *word) {
    uint64_t sum = 0xcbf29ce484222325;
    for (int at = 0; at < WORD_LENGTH; at++)
        sum = (sum ^ (unsigned char)word[at]) * 0x100000001b3;
    return sum;
}

int main(void) {
    static char text[256], made[8];
    static volatile char letters[] = {4, 3, 14, 2, 1, 0};
    size_t length = fread(text, 1, sizeof text - 1, stdin);
    for (int at = 0; at < 6; at++)
        made[at] = 'a' + letters[at];
    if (strcmp(text, made) == 0)
        return puts("made") < 0;
    for (size_t at = 0; at + WORD_LENGTH <= length; at++)
        if (hash(text + at) == 0x61ecd25206a97eb4)
            abort();
    return 0;
}
