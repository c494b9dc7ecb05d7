#include "habit.h"
#include <setjmp.h>

static jmp_buf back;
static char bytes[8];

__attribute__((noipa)) static void load(void) {
    longjmp(back, read(0, bytes, 8) == 8 ? 1 : 2);
}

int main(void) {
    switch (setjmp(back)) {
    case 0: load(); return 1;
    case 1: return check(bytes);
    default: return 1;
    }
}
