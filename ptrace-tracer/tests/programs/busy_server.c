/* busy_server tcp|udp|unix: takes each byte that it gets as an order for some system call, and replies with the results. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

static int is_udp, is_shut, listener, client, set, counter, ends[2], pair[2], program, twins[2], journal, work, *shared;
static sem_t *errands;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static __thread int turns;
static struct sockaddr_storage peer;
static socklen_t peer_length;

static void say(const char *what, long result) {
    char line[64];
    int length = sprintf(line, "%s %ld\n", what, result < 0 ? -errno : result);
    if (is_shut) write(2, line, length);
    else sendto(client, line, length, 0, is_udp ? (void *)&peer : NULL, is_udp ? peer_length : 0);
}

static long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static void *helper(void *unused) {
    for (pthread_mutex_lock(&lock);; pthread_cond_wait(&changed, &lock))
        if (work) work--, say("helper", gettid() * 100L + ++turns), free(malloc(100000));
}

static void *ticker(void *unused) {
    for (;;) usleep(30000), ++*shared;
}

static void *once(void *unused) {
    return say("thread", gettid() * 100L + ++turns), unused;
}

static void obey(unsigned order, unsigned choice) {
    int all[] = {client, counter, ends[0], ends[1], pair[0], pair[1], listener}, one = all[choice % 7], count = 0;
    static const unsigned modes[] = {EPOLLIN, EPOLLIN | EPOLLRDHUP | EPOLLET, EPOLLIN | EPOLLONESHOT, EPOLLIN | EPOLLOUT};
    struct epoll_event event = {modes[choice / 7 % 4], {.fd = one}}, events[8];
    struct pollfd polled = {one, POLLIN | POLLOUT * (choice & 1)};
    struct sockaddr_storage name = {0};
    socklen_t length = sizeof name;
    long word = 1;
    struct stat status;
    fd_set wanted;
    pthread_t thread;
    switch (order % 26) {
    case 0: case 1: return say("add", epoll_ctl(set, EPOLL_CTL_ADD, one, &event));
    case 2: return say("change", epoll_ctl(set, choice & 8 ? EPOLL_CTL_MOD : EPOLL_CTL_DEL, one, &event));
    case 3: case 4:
        say("ready", count = epoll_wait(set, events, 8, choice % 3 * 20));
        /* Their order hangs on more of the kernel's history than a snapshot shows. */
        while (count--) word += events[count].events << events[count].data.fd;
        return say("events", word);
    case 5: return say("poll", poll(&polled, 1, choice % 3 * 20) ? polled.revents : 0);
    case 6:
        FD_ZERO(&wanted);
        FD_SET(one, &wanted), FD_SET(counter, &wanted);
        count = select(32, &wanted, NULL, NULL, &(struct timeval){0, choice % 2 * 500});
        return say("select", count * 2 + FD_ISSET(one, &wanted));
    case 7: case 8: return say("write", write((int[]){counter, ends[1], pair[0], pair[1]}[choice % 4], &word, 8));
    case 9: return say("read", read((int[]){counter, ends[0], pair[0], pair[1]}[choice % 4], &word, 8 + choice % 2));
    case 10: return say("peek", recv(client, &word, 4, MSG_DONTWAIT | MSG_PEEK * (choice & 1)));
    case 11: return ioctl(client, FIONREAD, &count), say("waiting", count);
    case 12: return say("time", now()), say("shared", ++*shared);
    case 13: return say("sleep", usleep(choice * 300));
    case 14: return pthread_mutex_lock(&lock), work++, pthread_cond_signal(&changed), (void)pthread_mutex_unlock(&lock);
    case 15: return pthread_create(&thread, NULL, once, NULL), say("join", choice & 1 && pthread_join(thread, NULL));
    case 16: return say("peer", getpeername(client, (void *)&name, &length) + length + *(long *)&name % 1000003);
    case 17: return say("accept", is_udp ? 0 : accept(listener, NULL, NULL));
    case 18: return say("flags", fcntl(one, F_GETFL)), say("copy", close(dup(one)));
    case 19: return say("file", read(program, &word, 1 + choice % 4) + word % 1000003);
    case 20: return say("pipe", close(ends[0]) + close(ends[1]) + pipe2(ends, O_NONBLOCK));
    case 21: return say("close", choice < 64 ? choice % 2 ? close(pair[1]) : dup2(counter, pair[1]), pair[1] = 31, 0 : 1);
    case 22: return (void)(is_shut |= !is_udp && choice < 32 && !shutdown(client, SHUT_WR));
    case 24: return choice < 224 ? (void)(choice < 64 && sem_post(errands))
                                 : say("twins", lseek(twins[0], 5, SEEK_CUR) + lseek(twins[1], 0, SEEK_CUR));
    case 25: return say("log", choice < 200 ? write(journal, "x", 1) : stat("journal", &status) + status.st_size);
    default: for (volatile int turn = 0; choice == 255 && turn < 3000000; turn++) {}
    }
}

int main(int count, char **arguments) {
    struct sockaddr_in address = {AF_INET, htons(8000)};
    struct sockaddr_un path = {AF_UNIX, "socket"};
    int is_local = !strcmp(arguments[1], "unix");
    is_udp = !strcmp(arguments[1], "udp");
    listener = socket(is_local ? AF_UNIX : AF_INET, (is_udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_NONBLOCK, 0);
    bind(listener, is_local ? (void *)&path : (void *)&address, is_local ? sizeof path : sizeof address);
    if (!is_udp) listen(listener, 4);
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    errands = mmap(NULL, sizeof *errands, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(errands, 1, 0);
    if (is_udp && !fork())
        for (;;) sem_wait(errands), *shared += 1000;
    journal = open("journal", O_WRONLY | O_CREAT | O_APPEND, 0600);
    program = open(arguments[0], O_RDONLY);
    twins[0] = open("/etc/passwd", O_RDONLY), twins[1] = open("/etc/passwd", O_RDONLY);
    set = epoll_create1(0), counter = eventfd(0, EFD_NONBLOCK);
    pipe2(ends, O_NONBLOCK), socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair);
    epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &(struct epoll_event){EPOLLIN, {.fd = ends[0]}});
    pthread_t thread;
    for (int made = 0; made < 3; made++) pthread_create(&thread, NULL, made < 2 ? helper : ticker, NULL);
    poll(&(struct pollfd){listener, POLLIN}, 1, -1);
    client = is_udp ? listener : accept(listener, NULL, NULL);
    for (unsigned char orders[2]; poll(&(struct pollfd){client, POLLIN}, 1, -1) > 0;) {
        peer_length = sizeof peer;
        if (recvfrom(client, orders, 2, 0, (void *)&peer, &peer_length) < 2) break;
        obey(orders[0], orders[1]);
    }
    return now() % 7;
}
