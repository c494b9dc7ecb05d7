/* An offset, a count, and records of a kind, a length, a payload and a checksum, whose rule argv[1] chooses.
 * Aborts on a record with a keyword that is longer than any payload of the seed. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNIT __attribute__((noipa))

UNIT static uint16_t checksum(char rule, const unsigned char *bytes, size_t size) {
    uint16_t sum = rule == 'c' ? 0xffff : 5381;
    for (size_t at = 0; at < size; at++) {
        if (rule == 'c') {
            sum ^= bytes[at] << 8;
            for (int bit = 0; bit < 8; bit++)
                sum = sum << 1 ^ (-(sum >> 15) & 0x1021);
        } else if (rule == 'm') {
            sum = sum * 33 + bytes[at];
        } else {
            sum = (sum ^ sum >> 7) * 0x2f0b + bytes[at];
        }
    }
    return sum;
}

UNIT static void obey(int kind, const unsigned char *payload, size_t size) {
    if (kind == 'K' && puts("key") >= 0 && size == 19 && puts("fits") >= 0 && !memcmp(payload, "open the side doors", 19))
        abort();
}

int main(int argc, char **argv) {
    static unsigned char input[1024];
    size_t size = fread(input, 1, sizeof input, stdin), at = input[4] | input[5] << 8;
    if (at >= size)
        return 1;
    for (int count = input[at++]; count > 0; count--) {
        if (at + 5 > size)
            return 1;
        int kind = input[at];
        size_t length = input[at + 1] << 8 | input[at + 2];
        const unsigned char *payload = input + at + 3;
        if ((at += length + 5) > size || checksum(*argv[argc - 1], payload, length) != (payload[length] | payload[length + 1] << 8))
            return 1;
        obey(kind, payload, length);
    }
    return 0;
}
