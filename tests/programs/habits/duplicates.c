#include "habit.h"

int main(void) {
    int copy = fcntl(dup(0), F_DUPFD, 40);
    close(0);
    return check_from(copy);
}
