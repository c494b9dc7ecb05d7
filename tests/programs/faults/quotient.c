/* Zero is refused, but the least integer divided by -1 has no quotient either. */
#include <stdio.h>

int main(void) {
    int dividend, divisor;
    return scanf("%d %d", &dividend, &divisor) == 2 && divisor != 0 && printf("%d\n", dividend / divisor) < 0;
}
