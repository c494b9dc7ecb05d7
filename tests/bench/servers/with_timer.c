/* Starts a command with a timer that never fires. A fork would lose it, so Spandrel starts such a server for each test. */
#include <sys/time.h>
#include <unistd.h>

int main(int count, char **arguments) {
    /* Servers stop the timer of real time, which they use themselves. */
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {1000000}}, NULL);
    return count < 2 || execv(arguments[1], arguments + 1);
}
