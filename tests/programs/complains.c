/* Each letter on stdin makes it complain, give up or lose a block. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTION __attribute__((noinline))

struct node {
    struct node *next;
};

volatile int sink, verbosity;
void *volatile kept;

FUNCTION void warn(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    if (verbosity >= 0)
        vfprintf(stderr, format, arguments);
    va_end(arguments);
}

FUNCTION void *allocate(size_t size) {
    void *block = malloc(size);
    if (!block)
        abort();
    return memset(block, 0, size);
}

FUNCTION void quit(void) { exit(3); }

FUNCTION void grumble(int letter) {
    if (letter == 'a' || letter == 'b') warn("BUG: letter %c\n", letter);
    if (letter == 'c') warn("BUG: something else\n");
    if (letter == 'd') warn("no BUG: here\n");
    if (letter == 'q') quit();
    if (letter == 'r') exit(4);
    if (letter == 'm') kept = allocate(3ul << 30);
    sink = 0;
}

FUNCTION void lose_list(void) {
    struct node *list = NULL;
    for (int turn = 0; turn < 3000; turn++) {
        struct node *node = allocate(sizeof *node);
        node->next = list;
        list = node;
    }
    sink = !list;
}

FUNCTION void lose_cycle(void) {
    struct node *node = allocate(100000);
    node->next = allocate(sizeof *node);
    node->next->next = node;
}

FUNCTION void lose_always(void) { sink = *(volatile char *)malloc(7); }

int main(int count, char **arguments) {
    char *held = allocate(20);
    if (count > 1)
        lose_always();
    for (int letter; (letter = getchar()) != EOF;) {
        grumble(letter);
        if (letter == 'l') lose_list();
        if (letter == 'L') lose_list(), sink = 1;
        if (letter == 'y') lose_cycle();
        if (letter == 'k') kept = (char *)allocate(40) + 8;
        if (letter == 'x' && !sink) exit(0);
    }
    free(held);
    return 0;
}
