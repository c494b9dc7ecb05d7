/* The end mark goes one byte too far when the limit is the size of the block. The limit is counted out in a loop. */
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    unsigned limit, used = 0;
    volatile char *text = malloc(777);
    if (scanf("%u", &limit) != 1)
        return 1;
    for (volatile unsigned turn = 0; turn < limit % 778; turn++)
        text[used++] = 'x';
    text[used] = 0;
    return 0;
}
