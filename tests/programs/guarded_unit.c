/* `scale` aborts on a value that its only caller never passes. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noipa)) static int scale(int percent) {
    if (percent > 100)
        abort();
    return percent * 255 / 100;
}

int main(void) {
    int percent;
    if (scanf("%d", &percent) != 1 || percent < 0 || percent > 100)
        return 1;
    printf("%d\n", scale(percent));
    return 0;
}
