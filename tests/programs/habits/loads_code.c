/* Its check is in plain.c, built as the library that the macro LIBRARY names. */
#include <dlfcn.h>
#include <unistd.h>

int main(void) {
    char bytes[8];
    int (*check)(const char *) = dlsym(dlopen(LIBRARY, RTLD_LAZY), "check");
    return read(0, bytes, 8) != 8 || check(bytes);
}
