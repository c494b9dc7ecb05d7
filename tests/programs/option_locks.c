/* Aborts behind a long option, a header read with read(2) and passed in registers, and a number read by scanf. */
#include <fcntl.h>
#include <getopt.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define UNIT __attribute__((noipa))

UNIT static int is_unlocked(int argc, char **argv) {
    static const struct option known[] = {{"quiet", 0, 0, 'q'}, {"open-sesame", 0, 0, 300}, {0}};
    int unlocked = 0;
    for (int option; (option = getopt_long(argc, argv, "q", known, 0)) != -1;)
        if (option == 300)
            unlocked = puts("unlocked") > 0;
    return unlocked;
}

UNIT static int fields_agree(uint32_t width, uint16_t height, uint32_t area) {
    if (height < 1000 || width < 70000)
        return 0;
    return width * 3 + height * 7u == area;
}

UNIT static int is_the_number(long number) { return number * 5 - 3 == 3141592; }

int main(int argc, char **argv) {
    if (!is_unlocked(argc, argv) || optind >= argc)
        return 1;
    struct { uint32_t width; uint16_t flags, height; uint32_t area; } header;
    if (read(open(argv[optind], O_RDONLY), &header, sizeof header) != sizeof header)
        return 2;
    if (!fields_agree(header.width, header.height, header.area))
        return 3;
    long number;
    if (scanf("%ld", &number) == 1 && is_the_number(number))
        abort();
    return 0;
}
