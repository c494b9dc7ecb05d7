/* Pointers whose shapes can be told from their use. */

#include <stddef.h>
#include <stdint.h>

int digits(const uint8_t *text) {
    int count = 0;
    for (; *text; text++)
        if (*text >= '0' && *text <= '9') count++;
    return count;
}

unsigned sum(const unsigned *values, size_t n) {
    unsigned total = 0;
    for (size_t at = 0; at < n; at++) total += values[at];
    return total;
}

int past_the_end(const uint8_t *bytes, size_t length) { return length ? bytes[length] : 0; }

int at_any_index(const uint8_t *table, uint8_t key) { return key > 3 ? table[key] : 0; }

int header(const void *frame, int *kind) {
    if (!kind) return -1;
    *kind = ((const uint8_t *)frame)[20];
    return 0;
}

struct node { struct node *next; int key; };
int has_key(const struct node *list, int key) {
    for (; list; list = list->next)
        if (list->key == key) return 1;
    return 0;
}

struct ring { uint8_t *bytes; size_t size, head; const char *name; };
static uint8_t *slot(struct ring *ring) { return &ring->bytes[ring->head]; }
int push(struct ring *ring, uint8_t byte) {
    if (ring->head >= ring->size) return 0;
    *slot(ring) = byte;
    ring->head++;
    return 1;
}

int skip(const uint8_t **cursor, long by) {
    int second = (*cursor)[1];
    *cursor += by;
    return by < -4000000000 ? second : 0;
}
