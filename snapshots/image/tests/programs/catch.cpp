#include <cstdio>

namespace shop {
__attribute__((noinline)) int guarded(const char *text) {
    try {
        return std::puts(text);
    } catch (...) {
        __asm__ volatile(".globl handler\nhandler:");
        return -1;
    }
}
}

int main(int, char **argv) { return shop::guarded(argv[0]); }
