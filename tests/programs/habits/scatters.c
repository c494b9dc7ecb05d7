#include "habit.h"
#include <sys/uio.h>

int main(void) {
    char bytes[8];
    struct iovec parts[] = {{bytes, 3}, {bytes + 3, 5}};
    return readv(0, parts, 2) != 8 || check(bytes);
}
