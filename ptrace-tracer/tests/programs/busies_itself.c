/* Takes each byte of its input for an order about files or memory, and tells on stderr what came of it. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char *names[] = {"input", "made", "./other", "missing/file"};
static char *block;
static size_t size;

static long resize(size_t wanted) {
    block = realloc(block, wanted);
    long sum = size ? block[0] : 0;
    memset(block, wanted, size = wanted);
    return sum;
}

static long map_and_sum(int descriptor) {
    int flags = MAP_PRIVATE | (descriptor < 0 ? MAP_ANONYMOUS : 0);
    char *bytes = mmap(NULL, 4096, PROT_READ | PROT_WRITE, flags, descriptor, 0);
    struct stat status;
    if (bytes == MAP_FAILED || (descriptor >= 0 && (fstat(descriptor, &status) || !status.st_size)))
        return -1;
    return bytes[0]++ + bytes[4095]++;
}

/* The start-up has filled the top of the heap, so the break can go below the snapshot's. */
static char *top;

static long move_break(int pages) {
    if (block || sbrk(0) + pages * 4096 < (void *)top - 16 * 4096)
        return 0;
    char *end = (char *)sbrk(pages * 4096) + pages * 4096;
    return end - top + end[-1]++;
}

static long describe(int descriptor) {
    struct stat status;
    return fstat(descriptor, &status) ? -1 : status.st_size + status.st_nlink + status.st_mode + fcntl(descriptor, F_GETFL);
}

static long inspect(const char *name) {
    struct stat status;
    return stat(name, &status) ? -1 : status.st_size + status.st_mode + access(name, R_OK | W_OK);
}

static long readiness(int descriptor, int limit) {
    struct pollfd entry = {descriptor, POLLIN | POLLOUT};
    fd_set readable, writable;
    FD_ZERO(&readable);
    FD_SET(0, &readable);
    FD_SET(9, &readable); /* Past the count, where the kernel clears the bits. */
    writable = readable;
    long ready = poll(&entry, 1, limit) + 2 * select(1, &readable, &writable, NULL, NULL);
    return ready + 8 * FD_ISSET(0, &writable) + 16 * FD_ISSET(9, &readable) + 32 * entry.revents;
}

static long obey(int order, int choice, int *descriptor) {
    static const int ways[] = {O_RDONLY, O_RDWR | O_CREAT, O_WRONLY | O_CREAT | O_TRUNC, O_RDWR | O_APPEND};
    const char *name = names[choice % 4];
    char bytes[8] = {0};
    switch (order) {
    case 0: return *descriptor = open(name, ways[choice / 4], 0600);
    case 1: return *descriptor = choice < 12 ? open(name, ways[choice / 4], 0600) : fileno(tmpfile());
    case 2: return read(*descriptor, bytes, choice % 8) + bytes[0] + bytes[3];
    case 3: return write(*descriptor, "some more letters", choice);
    case 4: return lseek(*descriptor, choice, choice % 3);
    case 5: return choice < 12 ? close(*descriptor) : describe(*descriptor);
    case 6: return inspect(choice < 12 ? name : "/dev/stdin");
    case 7: return unlink(name);
    case 8: return rename(name, names[choice / 4]);
    case 9: return ftruncate(*descriptor, choice);
    case 10: return choice < 4 ? *descriptor = dup(*descriptor) : move_break(choice - 10);
    case 11: return resize(1 + (100 << choice));
    case 12: return map_and_sum(choice % 2 ? *descriptor : -1);
    case 13: return getrandom(bytes, choice % 8, 0) + bytes[0];
    case 14: return choice < 2 ? write(1, top, 1 << 24) : time(NULL) + getpid() + umask(choice);
    default: return choice < 12 ? pread(0, bytes, 1, choice) + bytes[0] : readiness(choice % 2 ? *descriptor : 0, choice == 14);
    }
}

int main(int count, char **arguments) {
    int descriptor = -1, turns = 0;
    umask(027);
    setvbuf(stdin, NULL, _IONBF, 0);
    top = (char *)memset(sbrk(20 * 4096), 7, 20 * 4096) + 20 * 4096;
    fprintf(stderr, "%s:", arguments[count - 1]);
    for (int byte; (byte = getchar()) != EOF; turns++) {
        errno = 0;
        long result = obey(byte % 16, byte / 16, &descriptor);
        fprintf(stderr, " %d=%ld/%d", byte % 16, result, result < 0 ? errno : 0);
    }
    return turns;
}
