/* Looks a record's name up in one table and its type in another, by the same loop. Aborts on one of the pairs. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__attribute__((noipa)) static int position(const char (*table)[5], uint32_t code) {
    for (int at = 0; *table[at]; at++) {
        uint32_t entry;
        memcpy(&entry, table[at], 4);
        if (entry == code)
            return at;
    }
    return -1;
}

int main(void) {
    static const char names[][5] = {"Ab1x", "Cd2y", "Ef3z", "Gh4w", "Ij5v", ""};
    static const char types[][5] = {"k-6L", "m-7N", "o-8P", "q-9R", "s-0T", ""};
    struct { uint32_t name, type; char word[16]; } record = {0};
    if (fread(&record, 1, sizeof record - 1, stdin) < 8)
        return 1;
    if (!strcmp(record.word, "the other word"))
        puts("other");
    if (position(names, record.name) * 8 + position(types, record.type) == 3 * 8 + 2)
        abort();
}
