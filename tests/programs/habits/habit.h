/* Each program here has one habit that breaks other tools, and behind it a check of 64 bits.
   Those that take an argument read that file; the others read stdin. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __cplusplus
extern "C"
#endif
__attribute__((noipa)) int check(const char *bytes) {
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    if (word == 0x21c0ffee5ca1ab1e)
        abort();
    return 0;
}

static inline int check_from(int descriptor) {
    char bytes[8];
    return read(descriptor, bytes, sizeof bytes) == sizeof bytes ? check(bytes) : 1;
}
