/* Ways to state a payload's length or to guard it, of which argv[1] chooses one. Aborts on a payload that begins with a
 * keyword and is longer than that of the seed. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UNIT __attribute__((noipa))

static unsigned char input[1024];

UNIT static void obey(const unsigned char *payload, size_t size, size_t least) {
    if (size >= least && puts("long") >= 0 && !memcmp(payload, "quince", 6))
        abort();
}

/* Lines of sizes, each before so many bytes and a line break. */
UNIT static void chunks(void) {
    char line[16];
    while (fgets(line, sizeof line, stdin)) {
        size_t size = strtoul(line, NULL, 10);
        if (size > 100 || fread(input, 1, size + 1, stdin) != size + 1 || input[size] != '\n')
            return;
        input[size] = 0;
        if (!strcmp((char *)input, "quince and medlar"))
            abort();
    }
}

/* A count of pairs, and the size that goes with it and with the input's. */
UNIT static void pairs(size_t size) {
    if (input[1] == 2 * input[0] && puts("even") >= 0 && input[1] + 4u == size)
        obey(input + 2, input[0], 9);
}

/* A record within a record, whose ends are compared and never read. */
UNIT static void nested(size_t size) {
    const unsigned char *volatile outer = input + 1 + input[0], *volatile inner = input + 3 + input[2];
    if (outer + 9 == input + size && inner == outer)
        obey(input + 3, input[2], 20);
}

UNIT static void varint(size_t size) {
    size_t at = 0, length = 0;
    do
        length |= (size_t)(input[at] & 127) << 7 * at;
    while (input[at++] & 128 && at < 4);
    if (at + length == size)
        obey(input + at, length, 200);
}

UNIT static void trailer(size_t size) {
    size_t length = input[size - 1];
    if (length < size && input[size - 1 - length] == '<')
        obey(input + size - length, length, 20);
}

/* The words add up to all ones. */
UNIT static void balanced(size_t size) {
    uint32_t sum = 0;
    for (size_t at = 0; at < size; at += 2)
        sum += input[at] << 8 | input[at + 1];
    if ((sum & 0xffff) + (sum >> 16) == 0xffff && input[0] == 'p')
        obey(input + 2, size, 0);
}

/* The sum is of a header in which it is blank. */
UNIT static void blanked(size_t size) {
    unsigned stated = input[8] | input[9] << 8, sum = 0;
    input[8] = input[9] = ' ';
    for (size_t at = 0; at < size; at++)
        sum += input[at];
    if (sum == stated)
        obey(input, size, 0);
}

UNIT static void hexadecimal(size_t size) {
    unsigned char bytes[512], sum = 0;
    for (size_t at = 0; at < size / 2; at++) {
        char pair[3] = {input[2 * at], input[2 * at + 1]};
        sum += bytes[at] = strtoul(pair, NULL, 16);
    }
    if (!sum)
        obey(bytes, size / 2, 7);
}

int main(int argc, char **argv) {
    static void (*const readers[128])(size_t) = {
        ['p'] = pairs, ['n'] = nested, ['v'] = varint, ['t'] = trailer, ['b'] = balanced, ['z'] = blanked, ['h'] = hexadecimal};
    void (*reader)(size_t) = readers[*argv[argc - 1] & 127];
    size_t size = reader ? fread(input, 1, 512, stdin) : 0;
    if (!reader)
        chunks();
    else if (size > 3)
        reader(size);
}
