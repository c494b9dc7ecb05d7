/* What firmware does: buses, callbacks, registers and state. */

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

int bus_receive(void *into, int count);
void bus_send(const uint8_t *bytes, size_t count);
void chip_select(int is_on);
void trace(const char *text, double level, int a, int b, int c, int d, int e, short last);

int transfer(int count) {
    uint8_t frame[4] = {0};
    if (count < 1 || count > 5) return -1;
    chip_select(1);
    bus_receive(frame, count);
    frame[0] ^= 0x80;
    bus_send(frame, 2);
    chip_select(0);
    trace("sent", 0.5, 1, 2, 3, 4, 5, -6);
    if (frame[2] == 0x55) return 1;
    return 0;
}

struct port {
    int (*read)(uint8_t *buffer, uint16_t count, void *context);
    void (*done)(void);
    void *context;
};
static int read_ones(uint8_t *buffer, uint16_t count, void *context) { (void)context; memset(buffer, 1, count); return count; }

int poll_port(struct port *port) {
    uint8_t header[2];
    if (port->read(header, 2, port->context) != 2) return -1;
    if (header[1] == 3) return 3;
    return 0;
}

struct uart { volatile uint32_t status, data; };
#define UART ((struct uart *)0x40011000)

int put(uint8_t byte) {
    for (int tries = 0; tries < 3; tries++) {
        if (UART->status & 1) {
            UART->data = byte | 0x100;
            return tries;
        }
    }
    return -1;
}

int edge(struct uart *uart) {
    static volatile _Bool armed;
    volatile uint32_t before = uart->status;
    if (armed && before != uart->status) return 1;
    return 0;
}

int first_state(void) { static int state; if (state == 1) return 10; state = 1; return 0; }
int second_state(void) { static int state; if (state == 2) return 20; state = 2; return 0; }

int unchecked(void) { int *cell = malloc(sizeof *cell); *cell = 1; free(cell); return 0; }

char *pair(void) {
    char *one = malloc(1), *other = malloc(1);
    if (!one || !other) return NULL;
    free(one);
    return other;
}
