/* A library that reads lists such as `title=Emma;year=1815`. It has one bug. */
#include <stdio.h>
#include <stdlib.h>

struct tag {
    char name[16], value[32];
    struct tag *next;
};

/* Copies a word up to `last`, and returns what follows that. A backslash takes the next byte as it is. */
static const char *word(const char *next, const char *end, char last, char *to, size_t room) {
    for (size_t length = 0; next < end && *next != last; next++) {
        if (*next == '\\')
            next++;
        if (length + 1 < room)
            to[length++] = *next;
    }
    return next < end ? next + 1 : end;
}

struct tag *tags_parse(const char *text, size_t size) {
    struct tag *tags = NULL;
    for (const char *next = text, *end = text + size; next < end;) {
        struct tag *tag = calloc(1, sizeof *tag);
        next = word(next, end, '=', tag->name, sizeof tag->name);
        next = word(next, end, ';', tag->value, sizeof tag->value);
        tag->next = tags;
        tags = tag;
    }
    return tags;
}

void tags_print(const struct tag *tags) {
    for (; tags; tags = tags->next)
        printf("%s: %s\n", tags->name, tags->value);
}

void tags_free(struct tag *tags) {
    for (struct tag *next; tags; tags = next) {
        next = tags->next;
        free(tags);
    }
}
