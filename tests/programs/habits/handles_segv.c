#include "habit.h"
#include <setjmp.h>

static sigjmp_buf back;

static void recover(int signal) {
    siglongjmp(back, signal);
}

int main(void) {
    int *volatile nowhere = NULL;
    signal(SIGSEGV, recover);
    if (sigsetjmp(back, 1))
        return check_from(0);
    return *nowhere;
}
