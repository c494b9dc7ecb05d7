/* Aborts on a number in an alphabet of its own, whose letters are looked up by strchr, or with -DLOOP by a loop. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *volatile alphabet = "q7w3e9r1tyupasdfghjkzx5cvb2nm864";

__attribute__((noipa)) static int value_of(char letter) {
    const char *letters = alphabet;
#ifdef LOOP
    for (int value = 0; value < 32; value++)
        if (letters[value] == letter)
            return value;
    return -1;
#else
    const char *found = strchr(letters, letter);
    return found ? found - letters : -1;
#endif
}

int main(void) {
    char word[8];
    unsigned long number = 0;
    if (fread(word, 1, sizeof word, stdin) != sizeof word)
        return 1;
    for (size_t at = 0; at < sizeof word; at++) {
        int value = value_of(word[at]);
        if (value < 0)
            return 1;
        number = number << 5 | value;
    }
    if (number == 0xc0ffee1d5b)
        abort();
    return 0;
}
