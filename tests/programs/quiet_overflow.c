/* Overflows that take no branch of their own, so that no test is kept for them. */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    unsigned char key[4] = {0};
    volatile char *table = calloc(200, 1);
    if (argc < 2 || fread(key, 1, sizeof key, stdin) != sizeof key)
        return 2;
    table[*argv[1] == 'b' ? key[0] : 0] = 1;
    return 0;
}
