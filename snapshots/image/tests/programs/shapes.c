/* Code whose blocks are hard to find, and data that looks like code. The tests look up the global labels. */
#include <stdio.h>
#include <stdlib.h>

#define CASE(n) case n: __asm__ volatile(".globl case_" #n "\ncase_" #n ":"); return printf("%d", n * value) + n;

__attribute__((noinline)) int choose(int key, int value) {
    switch (key) { CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) }
    return -1;
}

__attribute__((noinline)) int interpret(const char *code) {
    static const void *const operations[] = {&&add, &&twice, &&stop};
    int value = 0;
    goto *operations[*code++ % 3];
add:
    __asm__ volatile(".globl case_7\ncase_7:");
    value++;
    goto *operations[*code++ % 3];
twice:
    __asm__ volatile(".globl case_8\ncase_8:");
    value *= 2;
    goto *operations[*code++ % 3];
stop:
    return value;
}

void tricky(int *counter);
__asm__(".text\n.globl tricky, after_lock, inner_data, trailing_data\n.type tricky, @function\ntricky:\n.cfi_startproc\n"
        "  test %rdi, %rdi\n  js 2f\n  je after_lock\n  lock\nafter_lock:\n  incl (%rdi)\n  ret\n"
        "inner_data:\n  .byte 0x74, 0x01, 0x90, 0x90\n"
        "2:\n  call abort@PLT\n.cfi_endproc\n.size tricky, .-tricky\n"
        "trailing_data:\n  .byte 0x74, 0x01, 0x90, 0x90\n");

int main(int argc, char **argv) {
    tricky(&argc);
    return choose(argc, atoi(argv[0])) + interpret(argv[0]);
}
