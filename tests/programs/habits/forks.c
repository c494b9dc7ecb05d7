#include "habit.h"

int main(void) {
    if (fork() == 0)
        return check_from(0);
    return wait(NULL) < 0;
}
