#include "habit.h"

int main(void) {
    static char filler[1 << 20];
    char name[4096];
    snprintf(name, sizeof name, "%s/fillerXXXXXX", getenv("TMPDIR"));
    int file = mkstemp(name);
    for (int turn = 0; turn < 4; turn++)
        if (write(file, filler, sizeof filler) < 0 || write(1, filler, sizeof filler) < 0)
            return 1;
    return check_from(0);
}
