/* A fuzz harness whose bugs need its initializer, the solver, and a block of the input's exact size. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static uint32_t factor;
static int calls;
volatile int sink;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    factor = *argc > 0 && **argv ? 0x9e3779b1 : 0;
    return 0;
}

__attribute__((noinline)) static void unlocked(void) {
    abort();
}

__attribute__((noinline)) static void peek(const uint8_t *byte) {
    sink = *byte;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint32_t key;
    if (calls++ || !factor)
        __builtin_trap();
    if (size < 5)
        return 0;
    memcpy(&key, data + 1, sizeof key);
    if (data[0] == 'K' && key * factor == 0x12345678)
        unlocked();
    if (data[0] == 'P')
        peek(data + size);
    return 0;
}
