/* Aborts on a keyword that only a table of states knows: every letter takes the same branches. */
#include <stdlib.h>
#include <unistd.h>

static const unsigned char next[32][128] = {
    [1] = {['a'] = 2, ['b'] = 3, ['c'] = 4, ['d'] = 5, ['e'] = 6, ['f'] = 7, ['g'] = 8, ['h'] = 9, ['w'] = 10},
    [10]['a'] = 11, [11]['r'] = 12, [12]['r'] = 13, [13]['a'] = 14, [14]['n'] = 15, [15]['t'] = 16, [16]['y'] = 17,
};

__attribute__((noipa)) static int last_state(void) {
    unsigned char text[64] = "";
    int state = read(0, text, sizeof text - 1) > 0;
    for (const unsigned char *letter = text; *letter > ' '; letter++)
        state = next[state][*letter & 127];
    return state;
}

int main(void) {
    if (last_state() == 17)
        abort();
    return 0;
}
