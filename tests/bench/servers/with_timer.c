/* Starts a command with a timer that never fires. A fork would lose it, so Spandrel starts such a server for each test. */
#include <unistd.h>

int main(int count, char **arguments) {
    alarm(1000000);
    return count < 2 || execv(arguments[1], arguments + 1);
}
