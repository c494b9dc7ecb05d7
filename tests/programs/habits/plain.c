#include "habit.h"

/* The habit is in how it is built or started. */
int main(void) {
    return check_from(0);
}
