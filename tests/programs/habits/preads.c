#include "habit.h"

int main(void) {
    char bytes[8];
    return pread(0, bytes + 4, 4, 4) != 4 || pread(0, bytes, 4, 0) != 4 || check(bytes);
}
