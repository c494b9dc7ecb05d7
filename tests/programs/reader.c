/* Reads a word from the file that it is given, or from stdin. "boom" aborts, and "spin" never ends. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noinline)) static int judge(const char *word) {
#ifndef FIXED
    if (strcmp(word, "boom") == 0)
        abort();
#endif
#ifdef SPINS
    for (volatile int turns = 0; strcmp(word, "spin") == 0; turns++)
        continue;
#endif
    return word[0] == '#';
}

int main(int argc, char **argv) {
    char word[32] = "";
    FILE *input = argc > 1 ? fopen(argv[1], "r") : stdin;
    if (!input || fscanf(input, "%31s", word) != 1)
        return 1;
    puts(judge(word) ? "comment" : "word");
    return 0;
}
