/* Aborts behind an argument, a variable, two fields of a file and a number on stdin. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noipa)) static int is_word(const char *word) { return !strcmp(word, "--a-longer-word"); }
__attribute__((noipa)) static int is_mode(const char *mode) { return !strcmp(mode, "up"); }
__attribute__((noipa)) static int is_pair(const uint32_t *pair) { return pair[0] > 5000 && pair[0] * 7 == pair[1]; }
__attribute__((noipa)) static int is_number(int number) { return number == 1234567; }

int main(int argc, char **argv) {
    uint32_t pair[2];
    char line[32];
    FILE *file = fopen("pair.bin", "rb");
    if (argc < 2 || !file || fread(pair, sizeof pair, 1, file) != 1 || !fgets(line, sizeof line, stdin)) return 9;
    if (!is_word(argv[1])) return 1;
    if (!is_mode(getenv("MODE") ?: "")) return 2;
    if (!is_pair(pair)) return 3;
    if (!is_number(atoi(line))) return 4;
    abort();
}
