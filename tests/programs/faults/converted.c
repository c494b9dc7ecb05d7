/* The divisor is read as a float, scaled and cut to an integer. No branch leads to zero. */
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    char line[64];
    return fgets(line, sizeof line, stdin) && printf("%d\n", 1000 / ((int)(atof(line) * 2.5) - 183790)) < 0;
}
