/* Leaves a child in a session of its own, which prints its real id. With an argument, it waits for ever itself. */
#include <stdio.h>
#include <unistd.h>

int main(int count, char **arguments) {
    if (fork() == 0) {
        char id[32] = {0};
        setsid();
        readlink("/proc/self", id, sizeof id - 1);
        FILE *out = count > 1 ? fopen(arguments[1], "w") : stdout;
        fprintf(out, "%s\n", id);
        fflush(out);
        pause();
    }
    /* A run that only pauses is idle, and the tracer soon ends it. One that reads its own pipe is stuck. */
    int ends[2];
    char byte;
    return count > 1 && (pipe(ends) || read(ends[0], &byte, 1));
}
