#include "habit.h"

/* Eight bytes for the check, and then a number. */
int main(void) {
    struct { char bytes[8]; double number; } input;
    if (read(0, &input, sizeof input) != sizeof input)
        return 1;
    return !(input.number > 1.5 && input.number * 0.5 < 1e300) || check(input.bytes);
}
