/* Loops and reads the file that SETTINGS names, and only then turns to its argument and stdin. Prints all three. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static volatile int sink;
static long size;

__attribute__((noipa)) void turn(int turns) {
    for (int index = 0; index < turns; index++)
        sink++;
}

__attribute__((noipa)) static void look_at_stdin(void) {
    volatile char deep[20000];
    struct stat *status = (struct stat *)deep;
    fstat(0, status);
    size = getenv("KEEPS_SIZE") ? status->st_size : 0;
}

int main(int count, char **arguments) {
    char settings[8] = {0}, input[8] = {0};
    look_at_stdin();
    signal(SIGUSR1, SIG_IGN);
    turn(5);
    int file = open(getenv("SETTINGS"), O_RDONLY);
    read(file, settings, sizeof settings - 1);
    close(file);
    for (int call = 0; call < 10; call++)
        getuid();

    turn(atoi(arguments[count - 1]));
    read(0, input, sizeof input - 1);
    printf("%s %s %s %ld %d", settings, arguments[count - 1], input, size, signal(SIGUSR1, SIG_DFL) == SIG_IGN);
}
