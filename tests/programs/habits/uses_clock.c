#include "habit.h"
#include <sys/random.h>
#include <time.h>

int main(void) {
    unsigned seed = 0;
    if (getrandom(&seed, sizeof seed, 0) < 0)
        return 1;
    srand(seed ^ time(NULL) ^ getpid() ^ clock());
    for (int turns = rand() % 200; turns > 0; turns--)
        printf("%d\n", rand());
    return check_from(0);
}
