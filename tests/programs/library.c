/* Functions for `--call`. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef GREETING
#define GREETING "got"
#endif

char *parse(const char *text) {
    return text[0] == '{' ? strdup(text + 1) : NULL;
}

void print(const char *document) {
    printf(GREETING " %c\n", document[0] == '!' ? *(volatile char *)1 : document[0]);
}

void open_into(char **result, const char *path) {
    FILE *file = fopen(path, "r");
    if (fscanf(file, "%ms", result) != 1)
        *result = NULL;
    fclose(file);
}

void show(const char *data, size_t size, const char *string, long number, const void *nothing, const char *zeros,
          const long *cell, const char *text) {
    printf("%.*s %zu %s %ld %d %d %ld %s\n", (int)size, data, size, string, number, !nothing, zeros[99], *cell, text);
}

double scale(const char *text, double factor) {
    return atof(text) * factor;
}

__attribute__((visibility("hidden"))) void inner(const char *text) {
    puts(text);
}
