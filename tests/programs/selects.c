/* Waits for each byte of stdin as line editors do, and prints what it is told. */
#include <stdio.h>
#include <sys/select.h>
#include <unistd.h>

int main(void) {
    for (char byte, left = 8; left > 0; left--) {
        fd_set readable, urgent;
        FD_ZERO(&readable);
        FD_SET(0, &readable);
        FD_SET(9, &readable);
        urgent = readable;
        int ready = pselect(1, &readable, NULL, &urgent, NULL, NULL);
        printf("%d %d %d %d\n", ready, FD_ISSET(0, &readable), FD_ISSET(9, &readable), FD_ISSET(0, &urgent));
        if (read(0, &byte, 1) != 1)
            break;
    }
}
