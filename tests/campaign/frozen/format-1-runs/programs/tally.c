/* Counts kinds of bytes in its arguments, a variable, its files and stdin. Some inputs make it slow, or fail. */
#include <ctype.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int letters, digits, others, width = 8;

static void count(const unsigned char *bytes, size_t size) {
    for (size_t i = 0; i < size && i < 96; i++) {
        if (isalpha(bytes[i])) letters++;
        else if (isdigit(bytes[i])) digits++;
        else if (bytes[i] == '{') others += 2;
        else if (bytes[i] == '\\') others += 3;
        else if (bytes[i] == '|') others *= 2;
        else if (bytes[i] == 0xfe) others--;
        else if (bytes[i] == '~') others /= 3;
    }
}

static void count_file(FILE *file) {
    unsigned char bytes[96] = {0};
    size_t size = fread(bytes, 1, sizeof bytes, file);
    count(bytes, size);
    if (bytes[0] == '(')
        for (volatile long turns = 0; turns < 200000000; turns++) continue;
    if (bytes[0] == '9' && size > 12) abort();
    if (bytes[0] == '[') {
        volatile char *block = malloc(16);
        block[16] = 1;
    }
}

int main(int argc, char **argv) {
    static const struct option options[] = {{"width", 1, 0, 'w'}, {"quiet", 0, 0, 'q'}, {"label", 1, 0, 'l'}, {0}};
    const char *label = getenv("LABEL") ?: "";
    for (int option; (option = getopt_long(argc, argv, "w:ql:", options, 0)) != -1;) {
        if (option == 'w') width = atoi(optarg) & 15;
        else if (option == 'l') label = optarg;
        else if (option == 'q') width = 0;
        else return 2;
    }
    count((const unsigned char *)label, strlen(label));
    for (int i = optind; i < argc; i++) {
        FILE *file = strchr(argv[i], '/') ? NULL : fopen(argv[i], "r");
        if (!file) return 1;
        count_file(file);
    }
    if (optind == argc) count_file(stdin);
    printf("%*d %d %d\n", width, letters, digits, others);
    return (letters + digits) % 5 == 4 ? 3 : 0;
}
