/* Each byte of stdin passes a conditional move, a set-on-condition and a jump that closes no loop. */
#include <stdio.h>

static volatile int sink;

__attribute__((noipa)) int moved(int byte) {
    int result = 1;
    __asm__("cmp $'m', %1; cmove %2, %0" : "+r"(result) : "r"(byte), "r"(2) : "cc");
    return result;
}

__attribute__((noipa)) int set(int byte) {
    char result;
    __asm__("cmp $'s', %1; setg %0" : "=q"(result) : "r"(byte) : "cc");
    return result;
}

__attribute__((noipa)) void jumped(int byte) {
    if (byte == 'j')
        sink++;
}

int main(void) {
    int sum = 0;
    for (int byte; (byte = getchar()) != EOF; jumped(byte))
        sum += moved(byte) + 4 * set(byte);
    return sum;
}
