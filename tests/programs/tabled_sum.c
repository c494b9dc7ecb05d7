/* Aborts on a token whose letters, decoded by a table, are a given number and add up to its last one. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static signed char worth[256];

int main(void) {
    const char *alphabet = "q7WzK2mXc9RtB4nVy0LsD6hJf8GpA1eU";
    memset(worth, -1, sizeof worth);
    for (int digit = 0; digit < 32; digit++)
        worth[(unsigned char)alphabet[digit]] = digit;
    unsigned char token[13];
    if (fread(token, 1, sizeof token, stdin) != sizeof token)
        return 1;
    unsigned long number = 0, sum = 0;
    for (int at = 0; at < 12; at++) {
        if (worth[token[at]] < 0)
            return 2;
        number = number << 5 | worth[token[at]];
        sum += (at + 1) * worth[token[at]];
    }
    if (number != 0xbadc0ffee15f00d)
        return 3;
    if (worth[token[12]] != (int)(sum % 32))
        return 4;
    abort();
}
