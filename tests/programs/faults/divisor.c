/* One number on stdin makes the divisor zero. No branch leads to it. */
#include <stdio.h>

int main(void) {
    int number;
    return scanf("%d", &number) == 1 && printf("%d\n", 1000 / (number - 73519)) < 0;
}
