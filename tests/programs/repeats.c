/* Copies its input. With NEW, `x*3` is `xxx`, which can be wrong in two ways, and `!` is refused. */
#include <stdio.h>

static int refuse(const char *message) {
    fprintf(stderr, "%s\n", message);
    return 1;
}

int main(void) {
    int last = 0;
    for (int byte; (byte = getchar()) != EOF; last = byte) {
#ifdef NEW
        if (byte == '!')
            return refuse("too loud");
        if (byte == '*') {
            int count = getchar();
            if (count >= '0' && count <= '9') {
                if (!last)
                    return refuse("nothing to repeat");
                if (count == '0')
                    return refuse("the count is zero");
                while (--count > '0')
                    putchar(last);
                continue;
            }
            ungetc(count, stdin);
        }
#endif
        putchar(byte);
    }
    return 0;
}
