/* Firmware that is tested without any option. */
#include <assert.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

struct clock { uint8_t hours, minutes; };
struct pin { uint32_t mask, mode; };
struct cursor { const char *at; };
struct link {
    struct { uint8_t bytes[8]; uint8_t used; bool is_done; } frame;
    int (*read)(uint8_t *into, uint8_t count, void *context);
};
struct pool { void *first; uint8_t blocks[16]; };
struct queue { int *items; };

int clock_get(void *handle, struct clock *time, uint32_t format);
int queue_take(void *queue, void *item, uint32_t ticks);
int cursor_open(struct cursor *cursor);
void pin_setup(struct pin *pin);
int uart_send(uint8_t *data, uint16_t size);
void panic(void) __attribute__((noreturn));

int is_night(void) {
    struct clock now;
    uint32_t event;
    if (clock_get(0, &now, 1000) || !queue_take(0, &event, 1000)) return -1;
    if (event == 7 && now.hours > 20) return 1;
    return 0;
}

int is_open(void) {
    struct cursor cursor;
    if (cursor_open(&cursor)) return -1;
    if (cursor.at) return 1;
    return 0;
}

void ping(uint8_t id) {
    struct pin pin = {16, 3};
    uint8_t frame[2] = {126, id};
    pin_setup(&pin);
    uart_send(frame, 2);
    *(volatile uint32_t *)0x40020000 = (uint32_t)(uintptr_t)frame;
}

int receive(struct link *link) {
    if (link->frame.used < 7) return 0;
    return link->read(link->frame.bytes + link->frame.used, 3, 0);
}

int checked(const uint8_t *bytes, size_t length) {
    assert(bytes);
    if (length > 1500) return -1;
    if (length == 999) panic();
    return length ? bytes[length - 1] : 0;
}

int flags(const uint8_t *at, const uint8_t *end) {
    int count = 0;
    while (at < end)
        if (*at++ == 126) count++;
    return count;
}

int is_verbose(void) {
    const char *level = getenv("LEVEL");
    if (level && *level == '1') return 1;
    return 0;
}

int is_same(const int *one, const int *other) {
    if (one == other) return 1;
    return 0;
}

int is_aligned(const void *pointer) {
    if ((uintptr_t)pointer & 3) return 0;
    return 1;
}

void pool_start(struct pool *pool) {
    void *second = pool->blocks + 8;
    memcpy(pool->first = pool->blocks, &second, sizeof second);
}

void queue_drop(struct queue *queue) {
    free(queue->items);
}

static uint8_t state;
int step(void) {
    static const uint8_t next[] = {1, 2, 0};
    return state = next[state];
}

int await(uintptr_t base) {
    for (int patience = 500; patience; patience--)
        if (*(volatile uint32_t *)(base + 4) & 1) return 0;
    return -1;
}

int copy_in(struct link *links, uint8_t at) {
    if (at > 7) return -1;
    memcpy(&links->frame.used, &at, 1);
    memcpy(&links->frame.is_done, &at, 1);
    return 0;
}

struct node { struct node *next, *previous; };
void link_back(struct node *first) {
    if (first->next) first->next->next->next->previous = first;
}

/* The step is chosen among values as large as the pointer to which it is added. */
int mark(char *first, char *second, unsigned char which) {
    if (!first || !second || which > 1) return 0;
    size_t steps[2] = {2, (size_t)second}, step = steps[which];
    if (step > 2) return 1;
    first[step] = 1;
    return 2;
}
