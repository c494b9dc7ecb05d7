#include "habit.h"

static int lock_in(const char *folder) {
    return chdir(folder) || mkdir("state", 0700) || creat("state/lock", 0) < 0 || chmod("state", 0);
}

int main(void) {
    return lock_in(".") || lock_in(getenv("HOME")) || lock_in(getenv("TMPDIR")) || check_from(0);
}
