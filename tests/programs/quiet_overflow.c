/* An overflow that takes no branch of its own, so that no test is kept for it. */
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    unsigned char key[4] = {0};
    if (fread(key, 1, sizeof key, stdin) != sizeof key)
        return 2;
    volatile char *table = calloc(200, 1);
    table[key[0]] = 1;
    return 0;
}
