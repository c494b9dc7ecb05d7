/* Reads numbers, and works on them with the x87 unit, the maths library and loops that a compiler vectorises. */
#include <fenv.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define N 67
#define APART __attribute__((noinline))

static uint8_t bytes[N];
static int16_t shorts[N];
static int32_t ints[N];
static uint64_t longs[N];
static float singles[N];
static double doubles[N];

APART static void fill(const char *word) {
    uint64_t state = 1;
    for (; *word; word++) state = state * 6364136223846793005u + (uint8_t)*word;
    for (int i = 0; i < N; i++) longs[i] = state * (i + 1) ^ state >> (i & 31);
    for (int i = 0; i < N; i++) ints[i] = longs[i] >> 20, shorts[i] = longs[i] >> 9, bytes[i] = longs[i];
    for (int i = 0; i < N; i++) singles[i] = shorts[i] / 7.0f, doubles[i] = ints[i] * 0.5 + singles[i];
}

APART static uint64_t mix_integers(void) {
    uint32_t distance = 0, dot = 0, most = 0;
    uint64_t bits = 0;
    for (int i = 1; i < N; i++) distance += abs(bytes[i] - bytes[i - 1]);
    for (int i = 1; i < N; i++) dot += shorts[i] * shorts[i - 1];
    for (int i = 0; i < N; i++)
        if (bytes[i] > 100) ints[i] = ints[i] / 10 >> (bytes[i] & 7);
    for (int i = 0; i < N; i++) most = (uint32_t)ints[i] > most ? (uint32_t)ints[i] : most;
    for (int i = 0; i < N; i++) bits += __builtin_popcountll(longs[i]) + __builtin_clzll(longs[i] | 1);
    for (int i = 0; i < N; i++) bits ^= __builtin_bswap64(longs[bytes[i] % N]);
    return bits + (uint64_t)(((unsigned __int128)dot << 70 | distance) % (most | 1));
}

APART static double mix_floats(void) {
    double sum = 0;
    for (int i = 0; i < N; i++) singles[i] = singles[i] > 0 ? sqrtf(singles[i]) : floorf(singles[i]);
    for (int i = 0; i < N; i++) sum += doubles[i] * singles[i] + (int)singles[i];
    return sum;
}

APART static void describe(const char *word) {
    long double wide = strtold(word, NULL);
    double x = strtod(word, NULL);
    printf("%Lg %.25Le %La %ld\n", wide / 3, sqrtl(fabsl(wide)), fmodl(wide, 0.7L), lrintl(atanl(wide) * 99));
    printf("%.17g %f %a %g %g\n", x, sin(x), pow(fabs(x), 0.3), log1p(x), (double)expf((float)x));
}

APART static void round_upwards(const char *word) {
    volatile double x = strtod(word, NULL), third;
    fesetround(FE_UPWARD);
    third = x / 3 + 1e-30;
    fesetround(FE_TONEAREST);
    printf("%a\n", third);
}

int main(void) {
    char word[64];
    while (scanf("%63s", word) == 1) {
        fill(word);
        printf("%lx %a\n", mix_integers(), mix_floats());
        describe(word);
        round_upwards(word);
    }
    return 0;
}
