#include "habit.h"
#include <sys/mman.h>

int main(int count, char **arguments) {
    struct stat status;
    int file = count > 1 ? open(arguments[1], O_RDONLY) : -1;
    if (fstat(file, &status) || status.st_size < 8)
        return 1;
    const char *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    return bytes == MAP_FAILED || check(bytes);
}
