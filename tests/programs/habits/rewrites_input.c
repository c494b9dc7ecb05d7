#include "habit.h"

int main(int count, char **arguments) {
    char bytes[8];
    int file = count > 1 ? open(arguments[1], O_RDWR) : -1;
    if (read(file, bytes, 8) != 8 || ftruncate(file, 0) || pwrite(file, "spoilt", 6, 0) != 6)
        return 1;
    return check(bytes);
}
