/* Code of the kinds that people test. */
#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int days(int month, int leap) {
    switch (month) {
    case 1: case 3: case 5: case 7: case 8: case 10: case 12: return 31;
    case 2: return leap ? 29 : 28;
    case 4: case 6: case 9: case 11: return 30;
    default: return -1;
    }
}

int calculate(char operator, int a, int b) {
    switch (operator) {
    case '*': return (int)((unsigned)a * (unsigned)b);
    case '+': return a & b;
    case ',': return b;
    case '-': return a ^ b;
    case '.': return a;
    case '/': return b > 0 ? a / b : 0;
    }
    return 0;
}

unsigned gcd(unsigned a, unsigned b) { return b == 0 ? a : gcd(b, a % b); }

static int twice(int x) { return 2 * (x & 0xff); }
static int positive(int x) { return x > 5 ? 1 : -1; }
static int (*const handlers[])(int) = {twice, positive, abs};

int dispatch(unsigned kind, int x) { return kind < 3 ? handlers[kind](x) : 0; }

int command(const char *line) {
    if (strcmp(line, "quit") == 0) return 1;
    if (strncmp(line, "get ", 4) == 0) return strlen(line) > 5 ? 3 : 2;
    const char *equals = strchr(line, '=');
    if (equals && strcmp(equals + 1, "on") == 0) return 4;
    return 0;
}

int keyword(const char *word) {
    static const char *const words[] = {"if", "for", "do"};
    for (int i = 0; i < 3; i++)
        if (!strcmp(word, words[i])) return i;
    return -1;
}

int initial(unsigned day) {
    static const char *const names[] = {"Mon", "Tue", "Wed", "Thu"};
    if (names[day % 4][0] == 'T') return strlen(names[day % 4]);
    return 0;
}

int identifier(const char *text) {
    if (!isalpha((unsigned char)text[0])) return 0;
    if (isdigit((unsigned char)text[1])) return 1;
    return toupper((unsigned char)text[1]) == 'Q' ? 2 : 3;
}

int port(const char *text) {
    int number = atoi(text);
    if (number == 443) return 1;
    return number < 0 ? -1 : 0;
}

int report(int value) {
    printf("value %d\n", value);
    if (value == 9) exit(3);
    return 0;
}

int squares(unsigned count) {
    int *all = malloc(count * sizeof *all), sum = 0;
    if (!all) return -1;
    for (unsigned i = 0; i < count; i++) all[i] = i * i;
    for (unsigned i = 0; i < count; i++) sum += all[i];
    free(all);
    return sum;
}

int clock_time(uint64_t nanoseconds, int64_t offset) {
    if (nanoseconds / 1000000000 == 86400) return 1;
    if (offset % 3600 == -1800) return 2;
    return 0;
}

static int compare(const void *a, const void *b) {
    if (*(const int *)a < *(const int *)b) return -1;
    return *(const int *)a > *(const int *)b;
}

int median(int values[3]) {
    qsort(values, 3, sizeof *values, compare);
    return values[1];
}

void insertion_sort(int values[4]) {
    for (int i = 1; i < 4; i++)
        for (int j = i; j > 0 && values[j - 1] > values[j]; j--) {
            int kept = values[j];
            values[j] = values[j - 1];
            values[j - 1] = kept;
        }
}

int binary_search(const int sorted[7], int key) {
    for (int low = 0, high = 6; low <= high;) {
        int middle = (low + high) / 2;
        if (sorted[middle] == key) return middle;
        if (sorted[middle] < key) low = middle + 1;
        else high = middle - 1;
    }
    return -1;
}

int frame(const uint8_t bytes[8]) {
    uint8_t payload[4], sum = 0;
    if (bytes[0] != 0x7e || bytes[1] > sizeof payload) return -1;
    memcpy(payload, bytes + 2, bytes[1]);
    for (int i = 0; i < bytes[1]; i++) sum += payload[i];
    return sum == bytes[2 + bytes[1]] ? bytes[1] : -2;
}

int roots(double a, double b, double c) {
    if (a == 0) return -1;
    double discriminant = b * b - 4 * a * c;
    if (discriminant > 0) return 2;
    return discriminant == 0 ? 1 : 0;
}

int reversed(int count) {
    int stack[count], sum = 0;
    for (int i = 0; i < count; i++) stack[i] = i;
    while (count-- > 0) sum = 2 * sum + stack[count];
    return sum;
}

int buckets(uint32_t a, int b, uint64_t c, int64_t d) {
    static int counts[1000];
    if (b < 0 || d < 0) return -1;
    counts[a % 1000] += counts[(a + 1) % 7] + counts[b % 10] + counts[(b / 2 + 1) % 7];
    return counts[c % 1000] + counts[c % 7] + counts[d % 10] + counts[d % 15] + counts[a / 60 % 60];
}

int product(int64_t a, int64_t b) {
    int64_t result;
    if (__builtin_mul_overflow(a, b, &result)) return -1;
    return result > 390 && a > 1 && b > 1 ? 1 : 0;
}

enum trouble { TROUBLE_SLIGHT = 1, TROUBLE_GRAVE = 70 };

int give_up(enum trouble trouble) {
    if (trouble == TROUBLE_SLIGHT) return 0;
    exit(trouble);
}
