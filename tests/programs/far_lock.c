/* Walks a chain of skips through a large input, and aborts on a word at its end. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    static unsigned char input[1 << 20];
    size_t size = fread(input, 1, sizeof input, stdin), at = 0;
    while (at + 8 < size && input[at] != '!')
        at += 1 + input[at] % 7;
    uint32_t word;
    memcpy(&word, input + at + 1, sizeof word);
    if (input[at] == '!' && word * 2654435761u == 0x1badb002)
        abort();
    return 0;
}
