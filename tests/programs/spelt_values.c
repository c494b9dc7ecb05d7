/* Values that the solver has to spell, of which argv[1] chooses one. Each leads to an abort or a fault. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNIT __attribute__((noipa))

static char line[128];

UNIT static void missing(void) {
    const char *setting = strstr(line, "depth=");
    if (setting && atoi(setting + 6) == 60417)
        abort();
}

UNIT static void single(void) {
    float value;
    if (sscanf(line, "%f", &value) == 1 && value > 0 && value < 1e6 && (int)(value * 8) == 910333)
        abort();
}

/* A name, a number and a mark, each in its own columns. */
UNIT static void columns(void) {
    if (line[32] == '!' && !strcmp(line, "a rather long name") && line[31] == 0 && strtoul(line + 24, NULL, 10) == 4711)
        abort();
}

/* Signs are skipped with no branch, and both numbers are too short. */
UNIT static void quotient(void) {
    const char *at = line;
    unsigned numbers[2] = {0};
    for (int index = 0; index < 2; index++, at++)
        for (at += *at == '+'; *at >= '0' && *at <= '9'; at++)
            numbers[index] = numbers[index] * 10 + *at - '0';
    if (numbers[1] != 811)
        printf("%d\n", (int)(numbers[0] + 5003) / (int)(numbers[1] - 811));
}

/* Five bits to a letter, in either case. */
UNIT static void packed(void) {
    static const char alphabet[] = "KXQ2M7DWBRT9HZ4GNC6VJ8FPL3YS5AEU";
    unsigned char bytes[80];
    unsigned bits = 0, count = 0, size = 0;
    for (const char *at = line; *at && *at != '='; at++) {
        const char *letter = strchr(alphabet, toupper(*at));
        if (!letter)
            return;
        bits = bits << 5 | (letter - alphabet);
        if ((count += 5) >= 8)
            bytes[size++] = bits >> (count -= 8);
    }
    if (size >= 6 && !memcmp(bytes, "damson", 6))
        abort();
}

/* The compiler compares the keyword in pieces, and what follows it must stay. */
UNIT static void pieces(void) {
    const char *rest = memchr(line, ':', 40);
    if (rest && rest[1] * 31 + rest[2] * 7 + rest[3] == 'e' * 31 + 'n' * 7 + 'd' && !memcmp(line, "Blackcurrant:", 13))
        abort();
}

/* The same on a copy, whose end is no byte of the input. */
UNIT static void copied(void) {
    char word[32] = {0};
    if (sscanf(line, "%31[a-z]", word) == 1 && !memcmp(word, "elderberry", 11))
        abort();
}

/* As a C++ string is compared. */
UNIT static void prefix(void) {
    static const char *volatile keyword = "gooseberry fool";
    size_t own = strcspn(line, "\n"), its = strlen(keyword);
    if (own > 2 && !((size_t)memcmp(line, keyword, own < its ? own : its) | (own - its)))
        abort();
}

/* Rows and columns count from 1, so the address is worked out from far before the block. */
UNIT static void table(void) {
    volatile int *cells = calloc(40 * 50 - 1, sizeof *cells);
    unsigned long row = line[0], column = line[1];
    if (row - 1 < 40 && column - 1 < 50)
        cells[(row - 1) * 50 + column - 1] = 1;
}

int main(int argc, char **argv) {
    static void (*const readers[128])(void) = {['m'] = missing, ['s'] = single, ['c'] = columns, ['q'] = quotient,
                                               ['p'] = packed,  ['i'] = pieces, ['x'] = prefix,  ['t'] = table,
                                               ['w'] = copied};
    if (fread(line, 1, sizeof line - 1, stdin))
        readers[*argv[argc - 1] & 127]();
}
