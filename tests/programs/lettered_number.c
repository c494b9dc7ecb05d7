/* Aborts on one number in base 23, whose digits from ten on are capital letters. */
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    unsigned long number = 0;
    for (int digit; (digit = getchar()) != '\n';) {
        if (digit >= '0' && digit <= '9')
            number = number * 23 + digit - '0';
        else if (digit >= 'A' && digit <= 'M')
            number = number * 23 + digit - 'A' + 10;
        else
            return 1;
    }
    if (number == 0x1badc0ffee)
        abort();
    return 0;
}
