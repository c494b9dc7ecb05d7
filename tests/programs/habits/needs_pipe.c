#include "habit.h"

int main(void) {
    struct stat status;
    return fstat(0, &status) || !S_ISFIFO(status.st_mode) || check_from(0);
}
