/* Each function can go wrong on the line that is marked with its name. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct ring { unsigned char data[8]; unsigned head; };
int table[4] = {1, 2, 3, 4};

int global_index(int i) {
    if (i < 0 || i > 4) return 0;
    return table[i]; /* global_index */
}

int parameter_index(const int *values, int i) {
    return values[i]; /* parameter_index */
}

int before_start(const int *values, int count) {
    for (int i = count - 1; i >= 0; i--)
        if (values[i - 1] > values[i]) return i; /* before_start */
    return -1;
}

int local_loop(int count) {
    int seen[4];
    for (int i = 0; i < count; i++) seen[i] = i; /* local_loop */
    return count > 0 ? seen[0] : 0;
}

static void fill(char *to, int count) {
    while (count-- > 0) *to++ = 'x'; /* local_pointer */
}

int local_pointer(int count) {
    char line[6] = "";
    fill(line, count);
    return line[0];
}

char message[8], neighbour[8];

static void blank(char *to, int count) {
    for (int i = 0; i < count; i++) to[i] = ' '; /* global_pointer */
}

void global_pointer(int count) { blank(message, count); }

void member_index(struct ring *ring, unsigned char byte) {
    if (ring->head <= 8) ring->data[ring->head++] = byte; /* member_index */
}

long quotient(long a, long b) {
    if (a < 0) return 0;
    return a / (b - 7); /* quotient */
}

int null_pointer(int key) {
    int *found = key == 1234 ? NULL : &table[0];
    return *found; /* null_pointer */
}

int assertion(unsigned x) {
    assert(x * 3 != 99); /* assertion */
    return 0;
}

int heap_block(int i) {
    int *block = calloc(3, sizeof *block);
    if (i >= 0 && i <= 3) block[i] = 1; /* heap_block */
    int first = block[0];
    free(block);
    return first;
}

int after_free(int early) {
    int *block = malloc(sizeof *block);
    *block = 1;
    if (early) free(block);
    return *block; /* after_free */
}

int long_copy(const char *from, unsigned length) {
    char to[4];
    memcpy(to, from, length); /* long_copy */
    return length == 0 ? 0 : to[0];
}

int long_string(const char *name) {
    char copy[4];
    strcpy(copy, name); /* long_string */
    return copy[0];
}
