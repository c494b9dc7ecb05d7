#include "habit.h"

int main(int count, char **arguments) {
    for (int descriptor = 0; descriptor < 1024; descriptor++)
        close(descriptor);
    closefrom(0);
    return count < 2 || check_from(open(arguments[1], O_RDONLY));
}
