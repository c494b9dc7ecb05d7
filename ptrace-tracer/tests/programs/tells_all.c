/* Prints all that would differ from one ordinary run to the next. */
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

static void tell_status(int descriptor) {
    struct stat status;
    fstat(descriptor, &status);
    printf("%lu %lu %ld %ld.%ld\n", status.st_dev, status.st_ino, status.st_size, status.st_mtime, status.st_ctim.tv_nsec);
}

int main(void) {
    struct timespec now;
    long random[2];
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("%ld %ld.%ld %ld %llu\n", time(NULL), now.tv_sec, now.tv_nsec, clock(), __rdtsc());
    if (getrandom(random, 8, 0) != 8 || read(open("/dev/urandom", O_RDONLY), random + 1, 8) != 8)
        return 1;
    printf("%lx %lx %lx\n", random[0], random[1], *(long *)getauxval(AT_RANDOM));
    printf("%p %p %p %p\n", (void *)&now, malloc(1), malloc(1 << 20), (void *)main);
    printf("%d %d %s %s\n", getpid(), getppid(), getcwd(NULL, 0), getenv("HOME"));
    tell_status(0);
    tell_status(creat("new", 0600));
    DIR *folder = opendir(".");
    for (struct dirent *entry; (entry = readdir(folder));)
        printf("%s %lu\n", entry->d_name, entry->d_ino);
    fflush(stdout);
    pid_t child = fork();
    printf("%d\n", child ? wait(NULL) : getpid());
}
