/* One loop serves the operators, which are too short to be words, and the keywords among them. Aborts on the last. */
#include <stdio.h>
#include <stdlib.h>

#define OPERATORS "+", "-", "*", "/", "<", ">", "=", "!", "&", "|"

static const char *const names[] = {OPERATORS, "Amber1", OPERATORS, "Birch2", OPERATORS, "Cedar3"};

__attribute__((noipa)) static int starts_with(const char *word, const char *name) {
    while (*name)
        if (*word++ != *name++)
            return 0;
    return 1;
}

int main(void) {
    char line[64] = {0};
    if (!fgets(line, 48, stdin))
        return 1;
    size_t count = sizeof names / sizeof *names, at = 0;
    while (at < count && !starts_with(line, names[at]))
        at++;
    if (at == count - 1)
        abort();
}
