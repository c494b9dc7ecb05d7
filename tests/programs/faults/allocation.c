/* A count is multiplied in 32 bits, so a huge one gets a small block. The sum is checked, and the count is not. */
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    unsigned count;
    if (scanf("%u", &count) != 1 || count == 0 || count * 24u + 8u > 1000u)
        return 1;
    volatile char *entries = malloc(count * 24u + 8u);
    for (unsigned long entry = 0; entry < count; entry++)
        entries[entry * 24] = 1;
    return 0;
}
