/* With -DLIBRARY, functions that take an input in each way. Without, their tests, which load them late. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef LIBRARY
int parse(int flags, const char *data, int size) { return flags + (size < 0 ? (int)strlen(data) : size); }
int parse_text(const char *text) { return strlen(text); }
int parse_file(const char *path) { return access(path, R_OK); }
int parse_late(long a, long b, long c, long d, long e, long f, size_t size, const char *data) { return data[size - 1]; }
#ifdef FULL
/* With -nostartfiles, the code then fills its last page. */
__asm__(".pushsection .last, \"ax\"; .balign 4096; .fill 4096; .popsection");
#endif
#else
static void *library;
#define CALL(name) ((int (*)())dlsym(library, name))

static void *repeat(void *word) {
    for (int turn = 0; turn < 300; turn++)
        if (CALL("parse")(1, word, 6) != 7)
            _exit(1);
    return NULL;
}

int main(void) {
    library = dlopen("./libsuite.so", RTLD_NOW);
    int sum = CALL("parse")(0, "a\0b and more", 3) + CALL("parse")(0, "ends in a NUL", -1) + CALL("parse")(0, NULL, 9);
    dlclose(library);
    library = dlopen("./libsuite.so", RTLD_NOW);
    sum += CALL("parse_text")("text") + CALL("parse_file")("sample.txt");
    sum += CALL("parse_late")(1L, 2L, 3L, 4L, 5L, 6L, 5L, "stack and more") == 'k';
    if (fork() == 0)
        _exit(CALL("parse_text")("child"));
    int status;
    wait(&status);
    pthread_t threads[3];
    for (int index = 0; index < 3; index++)
        pthread_create(&threads[index], NULL, repeat, "thread");
    for (int index = 0; index < 3; index++)
        pthread_join(threads[index], NULL);
    return sum != 30 || WEXITSTATUS(status) != 5;
}
#endif
