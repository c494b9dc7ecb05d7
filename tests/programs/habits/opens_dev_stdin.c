#include "habit.h"

int main(void) {
    return check_from(open("/dev/stdin", O_RDONLY));
}
