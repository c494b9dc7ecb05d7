/* Preloaded into a tracer, it has the kernel seem to offer the version of Landlock that ABI is defined as. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/syscall.h>

long syscall(long number, long a, long b, long c, long d, long e, long f) {
    static long (*real)(long, ...);
    if (number == SYS_landlock_create_ruleset && !a && (int)c == 1)
        return ABI;
    if (!real)
        real = dlsym(RTLD_NEXT, "syscall");
    return real(number, a, b, c, d, e, f);
}
