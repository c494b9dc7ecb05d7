/* Functions whose paths depend on something that is no input, and next to each a twin whose paths do not. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int mode = -3, written;
static char password[8] = "secret";
static unsigned char counts[4];
static const int limits[4] = {1, 2, 3, 4};
static _Thread_local int nesting;
volatile unsigned status;

int state(int event) { static int step; return step == 1 ? 100 / event : 0; }
int global(void) { if (mode > 0) return 1; return 0; }
int through_library(const char *text) { if (strcmp(text, password)) return 0; return 1; }
int at_any_index(int i) { if (counts[i & 3]) return 1; return 0; }
int written_on_one_path(int x) { if (x == 7) written = 1; if (written) return 1; return 0; }
int written_first(int x) { written = x; if (written > limits[x & 3]) return 1; return 0; }
int thread_local_(void) { if (nesting) return 1; return 0; }
int of_library(void) { if (optind > 1) return 1; return 0; }

int read_twice(void) { unsigned first = status; if (first != status) return 1; return 0; }
int written_then_read(void) { status = 1; if (status & 2) return 1; return 0; }
struct uart { int baud; volatile int ready; };
int member(struct uart *uart) { uart->ready = 0; if (uart->ready) return 1; return 0; }
int device(void) { if (*(volatile unsigned *)0x40011000 & 32) return 1; return 0; }

int clock_(void) { if (time(0) % 2) return 1; return 0; }
int cycles(void) { if (__builtin_ia32_rdtsc() & 1) return 1; return 0; }
int environment(void) { if (getenv("MODE")) return 1; return 0; }
int random_(void) { if (rand() % 2) return 1; return 0; }
int seeded(void) { srand(1); if (rand() % 2) return 1; return 0; }
int file(void) { if (fopen("settings", "r")) return 1; return 0; }
int output(void) { if (putchar('x') == EOF) return 1; return 0; }

int allocates(void) { int *p = calloc(1, 4); if (!p) return -1; return *p; }
int fresh_block(void) { char *p = realloc(malloc(2), 4); if (p[1]) return 1; return 0; }
int unset(int x) { int k; if (x > 0) k = 1; if (k == 5) return 2; return 0; }
int padded(int x) { struct { char c; int i; unsigned bit : 1; } a, b; a.c = 1; a.i = x; a.bit = 0; b = a; return b.i; }
int reads_out(int *result) { if (*result) return 1; return 0; }
void fills_out(int *result) { *result = 1; *result += 1; }

int alignment(const uint8_t *p) { if ((uintptr_t)p & 1) return 1; return 0; }
int null(const int *p) { if (!p) return -1; return *p; }
int overlap(char *to, const char *from) { if (to < from) return 1; return 0; }
int walks(const char *p) { int n = 0; for (const char *end = p + 2; p != end; p++) n += *p; return n; }
struct node { struct node *next; };
int second(struct node *n) { if (n && n->next && n->next != n) return 1; return 0; }

int literal(int i) { const char *text = "abc"; return text[i]; }
int dispatch(int i) {
    switch (i) { case 0: return 5; case 1: return 7; case 2: return 1; case 3: return 9; case 4: return 2; }
    return 0;
}

int bus_read(unsigned char *buffer, int count);
int reads_two(void) { unsigned char bytes[2] = {0}; bus_read(bytes, 2); if (bytes[1] == 7) return 1; return 0; }
int reads_one(void) { unsigned char byte; bus_read(&byte, 1); if (byte == 7) return 1; return 0; }

int copied(const char *text) { char own[16]; strcpy(own, text); return strlen(own); }
int copied_by_hand(const char *text) { char own[16], *to = own; while ((*to++ = *text++)) {} return strlen(own); }
int duplicated(const char *text) { return strlen(strdup(text)); }
int printed(int x) { char own[16]; snprintf(own, sizeof own, "%d", x & 1); return strlen(own); }
int unterminated(const char *text) { char own[16]; memcpy(own, text, 2); return strlen(own); }

#include <errno.h>
int old_error(void) { if (errno == EINTR) return 1; return 0; }
int new_error(void) { errno = 0; if (errno == EINTR) return 1; return 0; }
int stream_error(void) { if (ferror(stdout)) return 1; return 0; }
int first_token(void) { char text[] = "a,b"; strtok(text, ","); if (strtok(NULL, ",")) return 1; return 0; }

#define READ_ONCE(x) (*(const volatile __typeof__(x) *)&(x))
typedef volatile int shared_int;
int by_macro(int *p) { if (READ_ONCE(*p) != READ_ONCE(*p)) return 1; return 0; }
static int changes(shared_int *p) { int first = *p; if (first != *p) return 1; return 0; }
int by_typedef(int *p) { return changes(p); }
int fenced(int *p) { __asm__ volatile("" : "+m"(*p)); return *p; }

int when_hot(const uint8_t *p) { for (uintptr_t i = 0; i < 1000; i++) alignment((void *)i); return alignment(p); }
int remainder_(const char *p) { if ((uintptr_t)p % 12 == 4) return 1; return 0; }
int low_byte(const char *p) { if ((uint8_t)(uintptr_t)p & 1) return 1; return 0; }
int shifted(const char *p) { if ((uintptr_t)p << 62) return 1; return 0; }
int either(const char *p, const char *q) { if (((uintptr_t)p | (uintptr_t)q) & 3) return 1; return 0; }
int is_password(const char *p) { if (p == password) return 1; return 0; }
int distance(const char *p, const char *q) { if (q - p == 4) return 1; return 0; }
int is_at_end(const char *p) { const char *end = p + 256, *at = p; return at == end; }

int variable_length(int i) { int n = 2; char own[n]; own[0] = 1; if (i) return own[1]; return own[0]; }

const volatile int revision = 2;
int read_only(void) { if (revision > 2) return 1; return 0; }
