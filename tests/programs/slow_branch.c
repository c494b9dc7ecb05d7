/* One kind of request takes long, and the other has a lock. */
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
    uint32_t words[2] = {0};
    if (read(0, words, sizeof words) != sizeof words)
        return 1;
    if (words[0] == 0x776f6c73)
        for (volatile long turn = 0; turn < 8000000; turn++) {}
    else if (words[1] * 7 == 0x51c0ffee)
        abort();
}
