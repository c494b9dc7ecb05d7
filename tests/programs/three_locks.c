/* Aborts behind a magic option, a relation between the binary fields of a file, and a decimal number on stdin. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNIT __attribute__((noipa))

struct record { uint32_t width, height, checksum; };

UNIT static int check_option(const char *option) { return strcmp(option, "--open-sesame") == 0; }

UNIT static int check_record(const struct record *record) {
    return record->width > 1000 && record->height > 1000 && record->width * 31 + record->height == record->checksum;
}

UNIT static int check_number(int number) { return number * 3 + 7 == 2718286; }

int main(int argc, char **argv) {
    if (argc < 3 || !check_option(argv[1]))
        return 1;
    struct record record;
    FILE *file = fopen(argv[2], "rb");
    if (!file || fread(&record, sizeof record, 1, file) != 1 || !check_record(&record))
        return 2;
    char line[32];
    if (!fgets(line, sizeof line, stdin) || !check_number(atoi(line)))
        return 3;
    abort();
}
