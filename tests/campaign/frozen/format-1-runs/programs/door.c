/* An HTTP server on port 8000 of loopback that knows one name, and wants the body's length to be right. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((noipa)) static int is_known(const char *name) { return !strcmp(name, "a+much-longer@name"); }

static const char *unescaped(char *text) {
    char *to = text;
    for (char *from = text; *from; from++, to++)
        if (*from == '%' && from[1] && from[2] && sscanf(from + 1, "%2hhx", to) == 1) from += 2;
        else *to = *from == '+' ? ' ' : *from;
    *to = 0;
    return text;
}

int main(void) {
    struct sockaddr_in address = {AF_INET, htons(8000), {htonl(INADDR_LOOPBACK)}};
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, sizeof address) || listen(listener, 1)) return 1;
    for (;;) {
        char text[400] = "";
        int client = accept(listener, 0, 0);
        recv(client, text, sizeof text - 1, MSG_WAITALL);
        char *length = strstr(text, "Content-Length: "), *body = strstr(text, "\r\n\r\nwho=");
        if (!length || !body || (size_t)atoi(length + 16) != strlen(body + 4)) dprintf(client, "HTTP/1.0 400\r\n\r\n");
        else if (is_known(unescaped(body + 8))) dprintf(client, "HTTP/1.0 200\r\n\r\nwelcome\n");
        else dprintf(client, "HTTP/1.0 403\r\n\r\n");
        close(client);
    }
}
