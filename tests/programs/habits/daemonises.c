#include "habit.h"

int main(void) {
    int input = dup(0);
    return daemon(0, 0) || check_from(input);
}
