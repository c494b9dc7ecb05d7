/* A length, a payload and its CRC-16 or -DSUM, which starts from the zero that a count down from the length leaves. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(void) {
    static unsigned char input[260];
    if (fread(input, 1, sizeof input, stdin) < 4 || !input[0])
        return 1;
    unsigned length = input[0], left = length;
    __asm__("1: dec %0; jnz 1b" : "+r"(left));
    uint16_t sum = left;
    for (unsigned at = 1; at <= length; at++) {
#ifdef SUM
        sum = sum * 31 + input[at];
#else
        sum ^= input[at] << 8;
        for (int bit = 0; bit < 8; bit++)
            sum = sum << 1 ^ (-(sum >> 15) & 0x1021);
#endif
    }
    if (sum != (input[length + 1] | input[length + 2] << 8))
        return 1;
    if (input[3] == '!')
        abort();
}
