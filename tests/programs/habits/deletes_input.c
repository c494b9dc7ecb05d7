#include "habit.h"

int main(int count, char **arguments) {
    int file = count > 1 ? open(arguments[1], O_RDONLY) : -1;
    return file < 0 || unlink(arguments[1]) || check_from(file);
}
