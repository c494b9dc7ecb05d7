#include "habit.h"

static volatile int traps;

static void count(int signal) {
    if (signal == SIGTRAP)
        traps++;
}

int main(void) {
    signal(SIGTRAP, count);
    __asm__ volatile("int3");
    raise(SIGTRAP);
    __asm__ volatile("int3");
    return traps != 3 || check_from(0);
}
