/* With `choose`, one number changes the output and no jump. With `tally`, the exit status counts a jump that is in no loop. */
#include <stdio.h>
#include <unistd.h>

static volatile int marks;

__attribute__((noipa)) static void note(unsigned char byte) {
    if (byte / 2 == '#' / 2)
        marks++;
}

int main(int argc, char **argv) {
    unsigned char text[24] = {0};
    if (argc != 2 || read(0, text, sizeof text) < 0)
        return 0;
    if (argv[1][0] == 'c') {
        const char *word = "plain";
        __asm__("cmpl $0x5eed1234, %1; cmove %2, %0" : "+r"(word) : "m"(*(unsigned(*)[6])text), "r"("chosen") : "cc");
        return puts(word) < 0;
    }
    for (unsigned at = 0; at < sizeof text; at++)
        note(text[at] * (2 * at + 1) + 7 * at);
    return marks;
}
