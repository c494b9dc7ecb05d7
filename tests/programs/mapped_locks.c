/* Aborts behind an option's value, 64-bit fields of a mapped file, and a number that its own function reads. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define UNIT __attribute__((noipa))

static const char *mode = "";

UNIT static int is_expert(void) { return strlen(mode) == 9 && !memcmp(mode, "xyzzy-", 6) && mode[8] == '!'; }

UNIT static int is_sound(const unsigned char *bytes, size_t size) {
    uint64_t base, limit;
    if (size < 20 || memcmp(bytes, "SPN\1", 4))
        return 0;
    memcpy(&base, bytes + 4, 8);
    memcpy(&limit, bytes + 12, 8);
    return base >> 40 && (base ^ 0x5a5a5a5a5a5a5a5a) - limit == 0x1234567;
}

UNIT static int reads_the_number(void) {
    char text[40] = "", *end;
    if (read(0, text, sizeof text - 1) <= 0)
        return 0;
    long number = strtol(text, &end, 10);
    return end != text && number < -5000000000 && number % 1000 == -777;
}

int main(int argc, char **argv) {
    for (int option; (option = getopt(argc, argv, "m:")) != -1;)
        if (option == 'm')
            mode = optarg;
    struct stat status;
    int file;
    if (!is_expert() || optind >= argc || (file = open(argv[optind], O_RDONLY)) < 0 || fstat(file, &status))
        return 1;
    const unsigned char *bytes = mmap(0, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED || !is_sound(bytes, status.st_size))
        return 2;
    if (reads_the_number())
        abort();
    return 0;
}
