/* Compares the words of a line with its keywords by loops of its own. Aborts on the right three. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noipa)) static int is_exactly(const char *word, const char *keyword) {
    while (*keyword)
        if (*word++ != *keyword++)
            return 0;
    return *word == ' ';
}

__attribute__((noipa)) static int is_in_any_case(const char *word, const char *keyword) {
    for (int at = 0; keyword[at]; at++)
        if ((word[at] | 0x20) != (keyword[at] | 0x20))
            return 0;
    return 1;
}

/* An alphabet is one string, and its ends are no words. */
__attribute__((noipa)) static int place(char letter, const char *alphabet) {
    int at = 0;
    while (alphabet[at] && alphabet[at] != letter)
        at++;
    return at;
}

__attribute__((noipa)) static const char *next(const char *word) {
    while (*word && *word++ != ' ') {}
    return word;
}

int main(void) {
    char line[64] = {0};
    if (!fgets(line, 48, stdin))
        return 1;
    const char *second = next(line), *third = next(second);
    int score = is_exactly(line, "Quartz9") + is_in_any_case(second, "Jumble7") + (place(*third, "klmnop") == 5);
    if (score == 3)
        abort();
}
