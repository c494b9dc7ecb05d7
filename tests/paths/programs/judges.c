/* Preconditions, oracles and loops. */
int sign(int x) {
    if (x < 0) return -1;
    if (x == 0) return 0;
    return x > 1000 ? 2 : 1;
}

int is_outside(int x) { return x < -5 || x == 7 || x == 9 || x > 5000; }
int is_never(int x) { return x > 3 && x < 2; }

int count_digits(const char *text) {
    int count = 0;
    for (int i = 0; i < 2; i++)
        if (text[i] <= '9') count++;
    return count;
}

int is_hexadecimal(const char *text) {
    for (int i = 0; i < 8; i++) {
        char c = text[i];
        if (!((c >= '0' && c <= '9') || (c >= 'a' && c <= 'f') || (c >= 'A' && c <= 'F'))) return 0;
    }
    return 1;
}

int magnitude(int x) {
    if (x < 0) return (int)-(unsigned)x;
    return x;
}

int is_magnitude(int x, int result) {
    if (result < 0) return 0;
    if (x > 100) return result == x;
    return result == x || result == -x;
}

int take_first(int values[2]) {
    int first = values[0];
    values[0] = 0;
    return first;
}

int is_first(int values[2], int result) { return result == values[0]; }

int triangle(int n) {
    int sum = 0;
    for (int i = 0; i < n; i++)
        for (int j = 0; j < 2; j++) sum++;
    return sum;
}

int halvings(unsigned n) {
    int count = 0;
    do count++;
    while (n >>= 1);
    return count;
}

int spin(int x) {
    if (x == 42)
        for (;;) {}
    return 0;
}

int descend(int x) { return x == 42 ? descend(x) + 1 : 0; }
