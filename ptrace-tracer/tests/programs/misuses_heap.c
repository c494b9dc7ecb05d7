/* Misuses a block of the size in its second argument, in the way that the first names. */
#define _GNU_SOURCE
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wchar.h>

static volatile long sink;

char *make(size_t size) {
    return memset(malloc(size), 'x', size);
}

void release(char *block) {
    free(block);
}

static void use_rightly(size_t size) {
    char *text = make(size), *copy = make(size);
    text[size - 1] = 0;
    for (char *rest = text; rest < text + size; rest++) {
        sink = strlen(rest) + strnlen(rest, 999) + strcmp(rest, text) + strncasecmp(rest, text, 999) + strspn(rest, "xy");
        sink = !strchr(rest, 'y') + !strrchr(rest, 'y') + !strstr(rest, "xy") + !memchr(rest, 0, 999) + strcspn(rest, "yz");
        sink = memcmp(strcpy(copy, rest), rest, text + size - rest) + !memrchr(rest, 'y', text + size - rest);
    }
    wchar_t *wide = calloc(size, sizeof *wide);
    sink = mbstowcs(wide, text, size) + wcslen(wide) + printf("%s", text) + read(0, text, size) + read(0, text, 999);
    /* A compiler that knows what malloc returns may do this. */
    __asm__ volatile("movaps %%xmm0, (%0); movdqa (%0), %%xmm0" : : "r"(make(size + 16)) : "xmm0", "memory");
    char *aligned = aligned_alloc(64, size);
    if ((long)aligned % 64 || malloc_usable_size(copy) < size || realloc(make(size), 2 * size) == NULL)
        abort();
    free(text), free(wide), free(aligned), free(malloc(0));
}

void misuse(const char *way, size_t size) {
    char *block = make(size);
    if (getenv("NEEDS_ALIGNMENT") && (long)make(3) % 16) abort();
    if (!strcmp(way, "read after")) sink = block[size];
    if (!strcmp(way, "write after")) block[size] = 1;
    if (!strcmp(way, "read before")) sink = block[-1];
    if (!strcmp(way, "write before")) block[-1] = 1;
    if (!strcmp(way, "unterminated")) sink = strlen(block);
    if (!strcmp(way, "long read")) sink = read(0, block, size + 1);
    if (!strcmp(way, "long write")) sink = write(1, block, size + 1);
    if (!strcmp(way, "in child") && fork() == 0) block[size] = 1;
    if (!strcmp(way, "free inside")) free(block + 1);
    if (!strcmp(way, "free stack")) free(&size);
    release(block);
    if (!strcmp(way, "read freed")) sink = *block;
    if (!strcmp(way, "write freed")) *block = 1;
    if (!strcmp(way, "free twice")) free(block);
    if (!strcmp(way, "none")) use_rightly(size);
    wait(NULL);
}

/* With a third argument, a great many blocks come first. */
int main(int count, char **arguments) {
    for (int turn = 0; count > 3 && turn < 100000; turn++)
        sink = (long)realloc(make(24), 40);
    misuse(arguments[1], atoi(arguments[2]));
    return 0;
}
