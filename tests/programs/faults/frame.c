/* A tag anywhere in the input is followed by a length, and so many bytes are copied to the stack. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>

static void show(const unsigned char *bytes, size_t length) {
    char name[24];
    memcpy(name, bytes, length);
    fwrite(name, 1, 4, stdout);
}

int main(void) {
    static unsigned char input[512];
    size_t size = fread(input, 1, sizeof input, stdin);
    for (size_t at = 0; at + 5 <= size; at++) {
        uint32_t tag;
        memcpy(&tag, input + at, sizeof tag);
        if (tag == 0x51a7c0de)
            show(input, input[at + 4]);
    }
    return 0;
}
