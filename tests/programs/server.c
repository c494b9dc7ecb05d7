/* A small HTTP server on loopback: server PORT plain|epoll|fork|threads|pool.
 * It aborts after it has answered a login by the right name, which $ADMIN can replace.
 * It traps if it meets anything of an earlier request. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

static int listener, journal, served;
static const char *admin;

__attribute__((noipa)) static int is_admin(const char *name) { return !strcmp(name, admin); }

static const char *decoded(const char *value) {
    static char text[512];
    for (char *next = text; *value; next++, value++)
        if (*value == '%' && value[1] && value[2] && sscanf(value + 1, "%2hhx", next) == 1)
            value += 2;
        else
            *next = *value == '+' ? ' ' : *value;
    return text;
}

static void leave_traces(void) {
    struct stat status;
    fstat(journal, &status);
    if (served++ || status.st_size != 3 || lseek(journal, 0, SEEK_CUR) != 3 || mkdir("session", 0700) || unlink("ready"))
        __builtin_trap();
    write(journal, "hit", 3);
}

static void *answer(void *descriptor) {
    int connection = (long)descriptor;
    char request[512] = "";
    size_t size = 0;
    for (ssize_t got; (got = recv(connection, request + size, sizeof request - 1 - size, 0)) > 0;)
        size += got;
    leave_traces();
    char *length = strstr(request, "Content-Length: "), *body = strstr(request, "\r\n\r\nname=");
    int is_whole = length && body && strtoul(length + 16, NULL, 10) == strlen(body + 4);
    int is_known = is_whole && is_admin(strstr(request, "urlencoded") ? decoded(body + 9) : body + 9);
    dprintf(connection, "HTTP/1.0 %d\r\n\r\n", is_known ? 200 : is_whole ? 403 : 400);
    close(connection);
    if (is_known)
        abort();
    return NULL;
}

static void *serve(void *mode) {
    struct epoll_event event = {.events = EPOLLIN | EPOLLONESHOT};
    int events = epoll_create1(0);
    epoll_ctl(events, EPOLL_CTL_ADD, listener, &event);
    for (;;) {
        pthread_t thread;
        if (!strcmp(mode, "epoll"))
            epoll_wait(events, &event, 1, -1);
        void *connection = (void *)(long)accept(listener, NULL, NULL);
        if (!strcmp(mode, "threads"))
            pthread_create(&thread, NULL, answer, connection);
        else if (strcmp(mode, "fork"))
            answer(connection);
        else if (fork())
            close((long)connection);
        else
            _exit(answer(connection) != NULL);
    }
}

int main(int count, char **arguments) {
    int port = atoi(arguments[1]), on = 1;
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    admin = getenv("ADMIN") ?: "wilhelmina-7f3a";
    journal = open("journal", O_RDWR | O_CREAT, 0600);
    write(journal, "up\n", 3);
    close(creat("ready", 0600));
    if (getenv("STARTS"))
        write(open(getenv("STARTS"), O_WRONLY | O_APPEND), ".", 1);

    listener = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (count != 3 || bind(listener, (void *)&address, size) || listen(listener, 4))
        return perror("bind"), 1;
    if (getsockname(listener, (void *)&address, &size) || ntohs(address.sin_port) != port)
        __builtin_trap();
    pthread_t thread;
    if (strcmp(arguments[2], "pool"))
        serve(arguments[2]);
    pthread_create(&thread, NULL, serve, arguments[2]);
    pthread_join(thread, NULL);
}
