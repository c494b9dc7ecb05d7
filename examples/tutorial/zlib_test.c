/* A library's test program, for docs/record.md: its inputs are built in. */
#include <string.h>
#include <zlib.h>

static int survives(const char *text, int level) {
    Bytef packed[256], back[256];
    uLongf packed_size = sizeof packed, size = sizeof back;
    return compress2(packed, &packed_size, (const Bytef *)text, strlen(text), level) == Z_OK &&
           uncompress(back, &size, packed, packed_size) == Z_OK && size == strlen(text) && !memcmp(back, text, size);
}

int main(void) { return !(survives("stored", 0) && survives("again and again and again", 9)); }
