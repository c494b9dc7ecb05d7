/* One function for each way that C passes a value. */
#include <stdbool.h>
#include <stdint.h>

enum colour { RED = 1, GREEN = 4, BLUE = 9 };
struct point { short x, y; };
struct sample { double weight; int count; };
struct large { long cells[4]; char tag; };
struct flags { unsigned ready : 1; int level : 3; unsigned code : 12; };
union word { uint32_t whole; uint8_t bytes[4]; };
int threshold;
unsigned calls;

int widths(int8_t a, uint8_t b, int16_t c, uint16_t d, int32_t e, uint32_t f, int64_t g, uint64_t h) {
    if (a == -100 && b == 200) return 1;
    if (c == -30000 && d == 60000) return 2;
    if (g == INT64_MIN && h == UINT64_MAX) return 3;
    return e < 0 && f > 4000000000u ? 4 : 0;
}

int paint(enum colour colour, bool bright) {
    if (colour == RED) return bright ? 1 : 2;
    if (colour == GREEN) return 3;
    if (colour == BLUE) return 4;
    return -1;
}

int mix(enum colour first, enum colour second) {
    if (first == (RED | GREEN)) return 2;
    if (first <= RED) return 0;
    if (first - second == 5) return 1;
    return 3;
}

struct point mirror(struct point point) {
    if (point.x < 0) point.x = -point.x;
    return point;
}

struct large scale(struct large large, struct sample sample) {
    if (sample.count == 3 && large.tag == 'k') large.cells[3] += 5;
    return large;
}

void clamp(struct point *point, int *changed) {
    *changed = 0;
    if (point->y > 100) {
        point->y = 100;
        *changed = 1;
    }
}

int bit_fields(struct flags flags) {
    if (!flags.ready) return 0;
    if (flags.level == -3) return 1;
    return flags.code == 0xabc ? 2 : 3;
}

int pun(union word word) {
    if (word.bytes[3] == 0x7f && word.whole % 256 == 1) return 1;
    return 0;
}

int classify(double value, float limit) {
    if (value != value) return -1;
    if (value * 2 > 10.5) return limit < -1.5f ? 2 : 1;
    return 0;
}

int exceeds(int value) {
    calls++;
    if (value > threshold && threshold > 7) return 1;
    return 0;
}

int wide_integer(__int128 value) {
    if (value == (__int128)3 << 100) return 1;
    return 0;
}

union cell { long number; const char *text; };
union cell wrap(const char *text, int is_text) {
    union cell cell = {.number = 7};
    if (is_text) cell.text = text;
    return cell;
}
