/* The first byte of stdin decides a branch whose two ends run either way. The second is a loop's number of turns. */
#include <stdio.h>

static volatile int sink;

__attribute__((noipa)) void decide(int skips) {
    if (!skips)
        sink++;
    sink--;
}

__attribute__((noipa)) void turn(int turns) {
    sink = 0;
    do
        sink++;
    while (turns-- > 0);
}

int main(void) {
    decide(0);
    decide(getchar());
    turn(getchar());
    for (int call = 0; call < 5; call++)
        turn(0);
}
