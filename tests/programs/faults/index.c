/* An index is checked against the end of its table, but not against the start. */
#include <stdio.h>

int table[16];

int main(void) {
    long index;
    return scanf("%ld", &index) == 1 && index < 16 && printf("%d\n", table[index]) < 0;
}
