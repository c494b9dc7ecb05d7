#include "habit.h"

int main(int count, char **arguments) {
    char bytes[8];
    if (count < 2 || !freopen(arguments[1], "r", stdin) || getchar() == EOF || !freopen(arguments[1], "r", stdin))
        return 1;
    return fread(bytes, 8, 1, stdin) != 1 || check(bytes);
}
