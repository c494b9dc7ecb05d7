#include "habit.h"

int main(void) {
    char bytes[8];
    while (getchar() != EOF) {}
    rewind(stdin);
    return fread(bytes, 8, 1, stdin) != 1 || check(bytes);
}
