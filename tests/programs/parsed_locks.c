/* Aborts behind a word compared byte by byte, big-endian fields parsed into a structure, and a number parsed by hand. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define UNIT __attribute__((noipa))

struct header { uint32_t count, total; uint16_t step; };

UNIT static int same(const char *left, const char *right) {
    while (*left && *left == *right)
        left++, right++;
    return *left == *right;
}

UNIT static int is_magic(const char *option) { return same(option, "--mode=expert"); }

UNIT static uint32_t big_endian(const unsigned char *bytes, int length) {
    uint32_t value = 0;
    while (length--)
        value = value << 8 | *bytes++;
    return value;
}

UNIT static int adds_up(const struct header *header) {
    return header->count > 500 && header->step > 40 && header->count * header->step + 77 == header->total;
}

UNIT static void finish(int number) {
    if (number > 1000 && number % 977 == 411)
        abort();
}

int main(int argc, char **argv) {
    if (argc < 3 || !is_magic(argv[1]))
        return 1;
    unsigned char bytes[14];
    FILE *file = fopen(argv[2], "rb");
    if (!file || fread(bytes, 1, sizeof bytes, file) != sizeof bytes || big_endian(bytes, 4) != 0x48445231)
        return 2;
    struct header header = {big_endian(bytes + 6, 4), big_endian(bytes + 10, 4), big_endian(bytes + 4, 2)};
    if (!adds_up(&header))
        return 3;
    int number = 0;
    for (int digit; (digit = getchar()) >= '0' && digit <= '9';)
        number = number * 10 + digit - '0';
    finish(number);
    return 0;
}
