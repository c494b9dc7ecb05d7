/* A handler is found at an offset that the input gives. */
#include <stdio.h>

static int handler(void) { return 0; }

int main(void) {
    long offset;
    return scanf("%ld", &offset) == 1 && ((int (*)(void))((char *)handler + (offset - 7) * 4096))();
}
