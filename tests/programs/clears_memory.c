/* Allocates 16 MiB after it has read a letter, and fills them if that is an 'f'. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(void) {
    int letter = getchar();
    char *volatile block = malloc(16 << 20);
    if (letter == 'f')
        memset(block, 1, 16 << 20);
    free(block);
}
