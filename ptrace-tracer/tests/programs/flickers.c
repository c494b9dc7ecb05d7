/* Has a second thread, and takes turns between two ways by the size of a file that each run lengthens. */
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

__attribute__((noipa)) int odd(void) { return 1; }
__attribute__((noipa)) int even(void) { return 2; }
__attribute__((noipa)) void *steady(void *unused) { return unused; }

int main(int count, char **arguments) {
    pthread_t thread;
    int file = open(arguments[1], O_WRONLY | O_APPEND);
    if (pthread_create(&thread, NULL, steady, NULL) || pthread_join(thread, NULL) || write(file, ".", 1) != 1)
        return 3;
    return lseek(file, 0, SEEK_CUR) % 2 ? odd() : even();
}
