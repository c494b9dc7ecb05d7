/* Serves the port in its first argument, and reports what came of reaching for the test's own port in its second. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int tcp(void) { return socket(AF_INET, SOCK_STREAM, 0); }

int main(int count, char **arguments) {
    struct sockaddr_in own = {AF_INET, htons(atoi(arguments[1])), {htonl(INADDR_LOOPBACK)}}, other = own, any = own;
    other.sin_port = htons(atoi(arguments[count - 1]));
    any.sin_port = 0;
    int listener = tcp();
    if (bind(listener, (void *)&own, sizeof own) || listen(listener, 1))
        return 1;
    char request[8];
    read(accept(listener, NULL, NULL), request, sizeof request);
    fprintf(stderr, "bind %d, ", bind(tcp(), (void *)&any, sizeof any));
    fprintf(stderr, "connect %d, ", connect(tcp(), (void *)&other, sizeof other));
    fprintf(stderr, "fast open %zd, ", sendto(tcp(), "x", 1, MSG_FASTOPEN, (void *)&other, sizeof other));
    int udp = socket(AF_INET, SOCK_DGRAM, 0);
    struct msghdr message = {&other, sizeof other, &(struct iovec){"x", 1}, 1};
    fprintf(stderr, "datagram %zd, ", sendto(udp, "x", 1, 0, (void *)&other, sizeof other));
    fprintf(stderr, "message %zd, ", sendmsg(udp, &message, 0));
    char options[4] = {1, 1, 1, 1}; /* They do nothing. */
    socklen_t length = sizeof options;
    setsockopt(udp, IPPROTO_IP, IP_OPTIONS, options, length);
    getsockopt(udp, IPPROTO_IP, IP_OPTIONS, options, &length);
    fprintf(stderr, "options %u\n", length);
}
