/* Does what the first byte of stdin says. AGENT and SHARED are addresses that only a quick run has. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *nothing(void *argument) {
    return argument;
}

int main(void) {
    char order[2] = {0};
    pthread_t thread;
    read(0, order, sizeof order);
    switch (order[0]) {
    case 'a': return *(volatile char *)AGENT & 0;
    case 'd': for (volatile char *at = (char *)DATA + order[1] * 4096;; at++) *at = order[1];
    case 's': memset((char *)SHARED, order[1], 4096); return 0;
    case 'l': for (volatile int turns = 0;; turns++);
    case 't': return pthread_create(&thread, NULL, nothing, NULL) || pthread_join(thread, NULL);
    case 'f': return fork() < 0;
    case 'w': ((volatile char *)malloc(24))[(signed char)order[1]] = 1; return 0;
    case 'r': return ((volatile char *)malloc(21))[order[1]] & 0;
    case 'c': for (volatile int left = 3; left--;) ((volatile char *)malloc(24))[left ? 0 : (signed char)order[1]] = 1; return 0;
    default: return order[1];
    }
}
