/* Prints the state of its process on both streams, and then spoils the parts that its argument names. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xmmintrin.h>

static _Alignas(4096) volatile char data[3 << 12] = {1}, zeros[300 << 12];
static __thread volatile int per_thread;

__attribute__((noipa)) static int swap_deep_stack(int value) {
    volatile char deep[1 << 20];
    int old = deep[0] + deep[sizeof deep - 50000];
    deep[0] = deep[sizeof deep - 50000] = value;
    return old;
}

#define show(...) (used += sprintf(state + used, __VA_ARGS__))

int main(int count, char **arguments) {
    const char *spoil = count > 1 ? arguments[1] : "";
    struct sigaction action, interrupt;
    sigset_t mask;
    stack_t stack;
    char state[256];
    int used = 0;
    sigaction(SIGUSR1, NULL, &action);
    sigaction(SIGINT, NULL, &interrupt);
    sigprocmask(0, NULL, &mask);
    sigaltstack(NULL, &stack);
    char *heap = sbrk(4096), *mapped = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    show("%d %d %d %d %p %d %p\n", data[0]++, zeros[200 << 12], per_thread, swap_deep_stack(0), heap, *heap, mapped);
    show("%p %d %d %x ", (void *)action.sa_handler, sigismember(&mask, SIGUSR2), stack.ss_flags, _mm_getcsr());
    show("%p ", (void *)interrupt.sa_handler);
    show("%d %x %d %d\n", dup(0), fcntl(1, F_GETFL), getchar(), access("file", F_OK));
    write(1, state, used), write(2, state, used);

    for (; *spoil; spoil++) {
        switch (*spoil) {
        case 'm': zeros[200 << 12] = per_thread = *heap = 7, swap_deep_stack(7); break;
        case 's': signal(SIGUSR1, SIG_IGN), sigaddset(&mask, SIGUSR2), sigprocmask(SIG_SETMASK, &mask, NULL); break;
        case 'i': signal(SIGINT, SIG_IGN); break;
        case 'k': sigaltstack(&(stack_t){.ss_sp = malloc(65536), .ss_size = 65536}, NULL); break;
        case 'r': _mm_setcsr(_mm_getcsr() | _MM_ROUND_UP); break;
        case 'c': close(0), dup2(2, 1); break;
        case 'f': fcntl(1, F_SETFL, O_APPEND); break;
        case 'p': mprotect((void *)data, 4096, PROT_READ); break;
        case 'u': munmap((void *)data, 4096); break;
        case 'd': madvise((void *)data, 4096, MADV_DONTNEED); break;
        case 'w': creat("file", 0600); break;
        case 'x': mkdir("folder", 0700), chdir("folder"); break;
        }
    }
}
