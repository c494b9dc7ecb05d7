/* One fault of each kind. The first argument picks the function, and a `!` on stdin sets it off. */
#include <assert.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTION __attribute__((noipa)) static

static char input[256];
static volatile char sink;
static sigjmp_buf recovery;

FUNCTION volatile char *make_block(void) { return calloc(13, 1); }
FUNCTION void drop_block(volatile char *block) { free((char *)block); }

FUNCTION void read_after(void) { sink = make_block()[13]; }
FUNCTION void write_after(void) { make_block()[13] = 1; }
FUNCTION void read_before(void) { sink = make_block()[-1]; }
FUNCTION void write_before(void) { make_block()[-1] = 1; }
FUNCTION void invalid_free(void) { drop_block(make_block() + 1); }

FUNCTION void use_after_free(void) {
    volatile char *block = make_block();
    drop_block(block);
    sink = block[2];
}

FUNCTION void double_free(void) {
    volatile char *block = make_block();
    drop_block(block);
    drop_block(block);
}

/* The C library aborts later, in another function. */
FUNCTION void wreck_heap(void) {
    volatile char *block = make_block();
    for (int index = 0; index < 64; index++)
        block[index] = -1;
}

FUNCTION void wreck_then_allocate(void) {
    wreck_heap();
    sink = *make_block();
}

FUNCTION void past_global(void) {
    static volatile char table[13];
    volatile int index = 13;
    sink = table[index];
}

FUNCTION void overflow_int(void) {
    volatile int largest = 0x7fffffff;
    printf("%d\n", largest + 1);
}

FUNCTION void null_pointer(void) { *(volatile char *)(long)sink = 1; }
FUNCTION void divide(void) { sink = 7 / sink; }
FUNCTION void assertion(void) { assert(input[0] == '\0'); }

FUNCTION void nest(const char *text) {
    assert(*text != '!');
    nest(text + 1);
    sink = 0;
}

FUNCTION void nested(void) { nest(input); }

FUNCTION void runaway(void) {
    if (!sink)
        runaway();
    sink = 1;
}

FUNCTION void step(void) { sink = 0; }

FUNCTION void spin(void) {
    while (!sink)
        step();
}

FUNCTION void babble(void) {
    while (!sink)
        fwrite(input, 1, sizeof input, stdout);
}

FUNCTION void flaky(void) { assert(getenv("LD_BIND_NOW") == NULL); }

/* The rest are no faults. */

FUNCTION void dawdle(void) {
    for (long turn = 0; turn < 200000000; turn++)
        sink = 0;
}

FUNCTION void talk_at_length(void) {
    for (long turn = 0; turn < 200000; turn++)
        fwrite(input, 1, sizeof input, stdout);
}

FUNCTION void hoard(void) { sink = *(char *)memset(malloc(3ul << 30), 1, 3ul << 30); }

static void recover(int number) { siglongjmp(recovery, number); }

FUNCTION void survive(void) {
    signal(SIGSEGV, recover);
    if (!sigsetjmp(recovery, 1))
        null_pointer();
}

FUNCTION void strings(void) {
    for (size_t length = 0; length < 70; length++) {
        char *text = memset(calloc(length + 1, 1), 'a', length), *copy = strdup(text);
        sink = strlen(text) + strcmp(text, copy) + strspn(text, "ab") + !strrchr(text, 'b') + !strstr(text, "ab");
        free(copy);
        free(text);
    }
}

#define CASE(function) {#function, function}
static const struct {
    const char *name;
    void (*function)(void);
} CASES[] = {
    CASE(read_after),   CASE(write_after),  CASE(read_before), CASE(write_before),        CASE(use_after_free),
    CASE(double_free),  CASE(invalid_free), CASE(past_global), CASE(wreck_then_allocate), CASE(overflow_int),
    CASE(null_pointer), CASE(divide),       CASE(assertion),   CASE(nested),              CASE(runaway),
    CASE(spin),         CASE(babble),       CASE(flaky),       CASE(dawdle),              CASE(talk_at_length),
    CASE(hoard),        CASE(survive),      CASE(strings),
};

int main(int argc, char **argv) {
    if (argc < 2 || !fread(input, 1, sizeof input - 1, stdin) || !strchr(input, '!'))
        return 0;
    for (size_t index = 0; index < sizeof CASES / sizeof *CASES; index++)
        if (strcmp(argv[1], CASES[index].name) == 0)
            CASES[index].function();
    return 0;
}
