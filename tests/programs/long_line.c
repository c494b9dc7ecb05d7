/* Aborts on a third argument of its choice. A long line on stdin takes a branch of its own. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int count, char **arguments) {
    static char input[1 << 16];
    if (fread(input, 1, sizeof input, stdin) > 100)
        puts("long");
    if (count == 4 && !strcmp(arguments[3], "third"))
        abort();
}
