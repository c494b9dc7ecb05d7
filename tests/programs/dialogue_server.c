/* A server of one command a read: dialogue_server tcp|tcp6|udp|udp6|unix|unixgram PORT_OR_PATH MODE.
 * MODE is recv, readv, recvmsg, recvmmsg, polling, edges (an edge-triggered epoll set that is never waited on for long),
 * threads (one for each client), pool (threads that get their connections through a pipe and an epoll set), workers
 * (forked beforehand), or deaf. `login` gives a ticket. With it, `use TICKET` allows `avg A B`, which divides. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *mode;
static int listener, is_udp, handover[2], is_admitted, *served;
static char ticket[16];
static unsigned number;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;

static int is(const char *name) { return !strcmp(mode, name); }

static void note(const char *variable) {
    int file = getenv(variable) ? open(getenv(variable), O_WRONLY | O_APPEND) : -1;
    if (file >= 0) write(file, ".", 1), close(file);
}

__attribute__((noipa)) static void answer(const char *command, char *reply) {
    int a, b;
    strcpy(reply, "what\n");
    if (!strcmp(command, "login\n")) {
        note("LOGINS");
        if (getenv("LOGINS")) for (int turn = 0; turn < 4; turn++) free(memset(malloc(1 << 20), 1, 1 << 20));
        sprintf(ticket, "t%08x", number);
        sprintf(reply, "ticket %s\n", ticket);
    } else if (*ticket && !strncmp(command, "use ", 4) && strstr(command, ticket)) {
        is_admitted = 1;
        strcpy(reply, "welcome\n");
    } else if (is_admitted && !strcmp(command, "open sesame-4711\n")) {
        abort();
    } else if (is_admitted && sscanf(command, "avg %d %d", &a, &b) == 2) {
        sprintf(reply, "%d\n", a / b);
#ifdef FAULTS
    } else if (*ticket && !strcmp(command, "!spill\n")) {
        volatile char *volatile block = malloc(24);
        block[24] = 1;
        free((void *)block);
    } else if (!strncmp(command, "!keep ", 6)) {
        /* The block is never freed, and the same code writes within it and past it. */
        ((volatile char *)aligned_alloc(16, 20))[(unsigned char)command[6] / 11] = 1;
    } else if (*ticket && !strcmp(command, "!lock\n")) {
        static pthread_mutex_t twice = PTHREAD_MUTEX_INITIALIZER;
        pthread_mutex_lock(&twice), pthread_mutex_lock(&twice);
#endif
    } else if (!strcmp(command, "!nap\n")) {
        sleep(30);
        strcpy(reply, "rested\n");
    } else if (!strcmp(command, "!uptime\n")) {
        read(open("/proc/self/stat", O_RDONLY), reply, 12);
    }
}

/* Returns 0 at the end of the connection. */
static int take_command(int connection) {
    char command[128] = "", reply[64] = "";
    struct sockaddr_storage peer;
    struct iovec pieces[] = {{command, 3}, {command + 3, sizeof command - 4}};
    struct msghdr header = {&peer, sizeof peer, pieces, 2};
    struct mmsghdr many[2] = {{header}, {header}};
    ssize_t got = is("readv")     ? readv(connection, pieces, 2)
                  : is("recvmmsg") ? recvmmsg(connection, many, 2, MSG_WAITFORONE, NULL) == 1 ? many->msg_len : 0
                  : is("recvmsg") ? recvmsg(connection, &header, 0)
                                  : recvfrom(connection, command, sizeof command - 1, is("polling") ? MSG_DONTWAIT : 0,
                                             (void *)&peer, &header.msg_namelen);
    if (got < 0 && errno == EAGAIN) return !usleep(1000);
    if (got <= 0) return 0;
    answer(command, reply);
    pieces[0] = (struct iovec){reply, strlen(reply)};
    header.msg_iovlen = 1;
    if (is("recvmmsg")) {
        /* In two datagrams. */
        pieces[1] = (struct iovec){reply + 1, pieces[0].iov_len - 1}, pieces[0].iov_len = 1;
        many[0].msg_hdr.msg_iovlen = 1, many[1] = many[0], many[1].msg_hdr.msg_iov++;
        if (sendmmsg(connection, many, 2, 0) != 2 || many[1].msg_len != pieces[1].iov_len) __builtin_trap();
    } else if (is_udp && is("recvmsg")) sendmsg(connection, &header, 0);
    else sendto(connection, reply, strlen(reply), MSG_NOSIGNAL, is_udp ? (void *)&peer : NULL, is_udp ? header.msg_namelen : 0);
    return 1;
}

static void *work(void *unused) {
    int events = epoll_create1(0), connection;
    struct epoll_event event = {EPOLLIN, {.fd = handover[0]}};
    epoll_ctl(events, EPOLL_CTL_ADD, handover[0], &event);
    while (epoll_wait(events, &event, 1, 1000) >= 0) {
        if (event.data.fd == handover[0] && read(handover[0], &connection, sizeof connection) > 0) {
            event = (struct epoll_event){EPOLLIN, {.fd = connection}};
            epoll_ctl(events, EPOLL_CTL_ADD, connection, &event);
        } else if (event.data.fd != handover[0] && !take_command(event.data.fd)) {
            close(event.data.fd);
        }
        event.data.fd = handover[0];
    }
    return unused;
}

static void *converse(void *given) {
    int connection = (long)given, events = is("edges") ? epoll_create1(0) : -1;
    struct epoll_event event = {EPOLLIN | EPOLLET};
    epoll_ctl(events, EPOLL_CTL_ADD, connection, &event);
    send(connection, "hello\n", 6, MSG_NOSIGNAL);
    do {
        while (is("edges") && !epoll_wait(events, &event, 1, 0)) usleep(1000);
    } while (take_command(connection));
    close(events), close(connection);
    return NULL;
}

static void *idle(void *unused) {
    pthread_mutex_lock(&lock);
    for (;;) pthread_cond_wait(&never, &lock);
    return unused;
}

int main(int count, char **arguments) {
    int port = atoi(arguments[2]), on = 1;
    struct sockaddr_in four = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 six = {AF_INET6, htons(port), 0, IN6ADDR_LOOPBACK_INIT};
    struct sockaddr_un local = {AF_UNIX};
    strncpy(local.sun_path, arguments[2], sizeof local.sun_path - 1);
    int family = !strncmp(arguments[1], "unix", 4) ? AF_UNIX : strchr(arguments[1], '6') ? AF_INET6 : AF_INET;
    mode = arguments[3], is_udp = !strncmp(arguments[1], "udp", 3) || strstr(arguments[1], "gram");
    getrandom(&number, sizeof number, 0);
    note("STARTS");
    served = mmap(NULL, sizeof *served, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    madvise(served, sizeof *served, MADV_DONTFORK);
    listener = socket(family, is_udp ? SOCK_DGRAM : SOCK_STREAM, 0);
    if (!is_udp) setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (family == AF_INET ? bind(listener, (void *)&four, sizeof four)
        : family == AF_INET6 ? bind(listener, (void *)&six, sizeof six) : bind(listener, (void *)&local, sizeof local))
        return perror("bind"), 1;
    while (is_udp) take_command(listener);
    listen(listener, 4);
    while (is("deaf")) pause();
    pipe2(handover, O_NONBLOCK);
    if (is("workers") && (ioctl(*handover, FIOASYNC, &on) || fcntl(*handover, F_SETOWN, getpid()))) return 1;
    pthread_t thread;
    for (int made = 0; is("pool") && made < 8; made++) pthread_create(&thread, NULL, made < 2 ? work : idle, NULL);
    if (is("workers")) madvise(served, sizeof *served, MADV_DOFORK);
    if (is("workers") && fork() && fork() && fork())
        for (;;) wait(NULL);
    for (;;) {
        int connection = accept(listener, NULL, NULL);
        /* No test may meet a trace of an earlier one. */
        if (getenv("STARTS") && (*served)++) __builtin_trap();
        if (is("pool")) write(handover[1], &connection, sizeof connection);
        else if (is("threads")) pthread_create(&thread, NULL, converse, (void *)(long)connection);
        else converse((void *)(long)connection);
    }
}
