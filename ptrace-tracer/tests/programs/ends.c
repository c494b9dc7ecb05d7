/* Ends in the way that its argument names. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char block[1 << 20];

__attribute__((noipa)) void fault(volatile int *pointer) {
    *pointer = 1;
}

__attribute__((noipa)) void spin(void) {
    for (;;) {}
}

__attribute__((noipa)) int recurse(volatile int depth) {
    return depth < 0 ? 0 : recurse(depth + 1) + depth;
}

int main(int count, char **arguments) {
    const char *way = arguments[count - 1];
    if (!strcmp(way, "fault")) fault((int *)16);
    if (!strcmp(way, "abort")) abort();
    if (!strcmp(way, "recurse")) recurse(0);
    if (!strcmp(way, "spin")) spin();
    if (!strcmp(way, "block")) pause();
    if (!strcmp(way, "stop")) raise(SIGSTOP);
    if (!strcmp(way, "terminate")) kill(0, SIGTERM);
    if (!strcmp(way, "realtime")) raise(SIGRTMIN + 1);
    if (!strcmp(way, "allocate")) *(volatile char *)malloc(3L << 30) = 1;
    while (!strcmp(way, "ask")) getpid();
    while (!strcmp(way, "doze")) sleep(1);
    while (!strcmp(way, "print")) fwrite(block, sizeof block, 1, stdout);
    while (!strcmp(way, "write")) write(open("file", O_WRONLY | O_CREAT | O_APPEND, 0600), block, sizeof block);
    while (!strcmp(way, "fork")) if (fork() == 0) pause();
    return 7;
}
