/* Aborts behind a key in hexadecimal and a number in base 7. Neither value appears in the input as it is. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNIT __attribute__((noipa))

UNIT static int nibble(char digit) {
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

UNIT static int is_key(const unsigned char *key, size_t length) {
    return length == 8 && memcmp(key, "\xde\xc0\x1d\x5e\x07\x99\xb4\x2a", 8) == 0;
}

UNIT static void finish(unsigned long number) {
    if (number == 90210777)
        abort();
}

int main(int argc, char **argv) {
    unsigned char key[32];
    size_t length = 0;
    for (const char *text = argc > 1 ? argv[1] : ""; *text && length < sizeof key; text += 2) {
        int high = nibble(text[0]), low = high < 0 ? -1 : nibble(text[1]);
        if (low < 0)
            return 1;
        key[length++] = high << 4 | low;
    }
    char line[64];
    if (!is_key(key, length) || !fgets(line, sizeof line, stdin))
        return 2;
    unsigned long number = 0;
    for (const char *digit = line; *digit >= '0' && *digit < '7'; digit++)
        number = number * 7 + (*digit - '0');
    finish(number);
    return 0;
}
