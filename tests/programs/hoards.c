/* Uses more memory than a carve copies, and then aborts on any first byte but that of the seed. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

__attribute__((noipa)) static void judge(int letter) {
    if (letter != 'a')
        abort();
}

int main(void) {
    mmap(NULL, 260 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    judge(getchar());
}
