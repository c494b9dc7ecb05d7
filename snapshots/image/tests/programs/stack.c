/* Prints its registers and a copy of its stack from three calls deep. It is linked at fixed addresses. */
#include <stdio.h>

__attribute__((noinline)) void inner(void) {
    unsigned long rip, *rsp, rbp;
    __asm__ volatile("lea 0(%%rip), %0\nmov %%rsp, %1\nmov %%rbp, %2" : "=a"(rip), "=d"(rsp), "=c"(rbp));
    printf("%lu %lu %lu", rip, (unsigned long)rsp, rbp);
    for (int word = 0; word < 32; word++) printf(" %lu", rsp[word]);
}

__attribute__((noinline)) void outer(void) {
    inner();
    puts("");
}

int main(void) {
    outer();
    return 0;
}
