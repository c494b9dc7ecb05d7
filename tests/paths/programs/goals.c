/* Functions with far more paths than goals. */

#include <string.h>

unsigned short crc16(const unsigned char *data, unsigned count) {
    unsigned short crc = 0xffff;
    for (unsigned at = 0; at < count; at++) {
        crc ^= data[at];
        for (int bit = 0; bit < 8; bit++) {
            if (crc & 1) crc = crc >> 1 ^ 0xa001;
            else crc >>= 1;
        }
    }
    return crc;
}

int never_both(int level, const int *samples) {
    int high = 0;
    if (level > 5) {
        if (level < 3) return -1;
    }
    for (int at = 0; at < 40; at++)
        if (samples[at] > 9) high++;
    return high;
}

int seventh(const int *samples) {
    int high = 0;
    for (int at = 0; at < 40; at++)
        if (samples[at] == 99) high++;
    return 100 / (high - 7);
}

int record(const char *line) {
    if (strncmp(line, "$GP", 3)) return 0;
    for (int field = 0; field < 8; field++) {
        while (*line && *line != ',') line++;
        if (*line++ != ',') return 0;
    }
    return 1;
}

int opcode(int code) {
    switch (code) {
    case 10: return 4;
    case 11: return 9;
    case 12: case 13: return 1;
    case 14: return 7;
    case 16: return 3;
    }
    return 0;
}

static int is_odd(int x) { if (x > 0 && x % 2) return 1; return 0; }

int interlock(int door, int key, int speed, int service) {
    int state = 0;
    if ((door || key == 7) && (speed < 10 || service)) state = 1;
    if (door > 3)
        if (key > 3) state += 2;
    while (state < 4 &&
           (is_odd(speed) == 0 || key < -9))
        state += 4;
    if (service > 5 && (service > 2 || door == 77)) state += 8;
    return state;
}

void keep(unsigned char *to, const unsigned char *from, unsigned count) {
    if (count <= 4) memcpy(to, from, count);
}

static int total;
int other_counter(void) { static int calls; return ++calls; }
int counter(int step) {
    static int calls;
    calls++;
    if (step > 0) total += 2;
    else total += 5;
    return total + calls;
}

int undefined(void);
int beyond(int x) {
    if (x == 1 && undefined() == 2) return 1;
    return 0;
}
