/* Prints its arguments, the variable GREETING and stdin. */
#include <stdio.h>
#include <stdlib.h>

int main(int count, char **arguments) {
    for (int index = 1; index < count; index++)
        printf("%s|", arguments[index]);
    printf("%s|", getenv("GREETING") ? getenv("GREETING") : "");
    for (int byte; (byte = getchar()) != EOF;)
        putchar(byte);
}
