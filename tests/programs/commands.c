/* Each line of stdin is a command, and each command has a function. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static inline __attribute__((always_inline)) int is_round(long value) { return value % 1000 == 0; }

static int check_code(const char *text) {
    if (strcmp(text, "open sesame\n") == 0)
        return 1;
    return 0;
}

static int run_unlock(const char *text) {
    int is_open = check_code(text);
    return is_open;
}

static int run_count(const char *text) {
    int weight = 1;
    if (is_round(atol(text)))
        weight = 2;
    return weight;
}

int main(void) {
    char line[64];
    int total = 0;
    while (fgets(line, sizeof line, stdin))
        total += line[0] == 'u' ? run_unlock(line + 1) : run_count(line + 1);
    return total == 77;
}
