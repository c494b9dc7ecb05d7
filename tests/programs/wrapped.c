/* Settings behind layers of encoding, which argv[1] names from the outermost on. Aborts on a keyword and a number. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define ROOM 4096
#define UNIT __attribute__((noipa))

typedef struct {
    unsigned char bytes[ROOM + 1];
    size_t size;
} Text;

static uint32_t big_endian(const unsigned char *bytes) {
    return (uint32_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

/* A tag, a length, the payload, and its CRC. */
UNIT static int record(const Text *from, Text *to) {
    if (from->size < 12 || memcmp(from->bytes, "REC1", 4))
        return 0;
    to->size = big_endian(from->bytes + 4);
    if (to->size > from->size - 12)
        return 0;
    memcpy(to->bytes, from->bytes + 8, to->size);
    return crc32(0, to->bytes, to->size) == big_endian(from->bytes + 8 + to->size);
}

UNIT static int inflated(const Text *from, Text *to, int window_bits) {
    z_stream stream = {.next_in = (Bytef *)from->bytes, .avail_in = from->size, .next_out = to->bytes, .avail_out = ROOM};
    int is_whole = inflateInit2(&stream, window_bits) == Z_OK && inflate(&stream, Z_FINISH) == Z_STREAM_END;
    to->size = stream.total_out;
    return inflateEnd(&stream) == Z_OK && is_whole;
}

/* The size and the CRC of what a zlib stream holds, the stream's own size, and the stream. */
UNIT static int archived(const Text *from, Text *to) {
    uint32_t header[3];
    memcpy(header, from->bytes, sizeof header);
    uLongf size = ROOM;
    if (from->size < sizeof header || header[2] > from->size - sizeof header)
        return 0;
    if (uncompress(to->bytes, &size, from->bytes + sizeof header, header[2]) != Z_OK || size != header[0])
        return 0;
    return crc32(0, to->bytes, to->size = size) == header[1];
}

UNIT static int digits(const Text *from, Text *to, const char *alphabet, int bits_each) {
    unsigned bits = 0, count = 0;
    for (size_t at = 0; at < from->size && from->bytes[at] != '='; at++) {
        const char *found = from->bytes[at] ? strchr(alphabet, from->bytes[at]) : NULL;
        if (!found)
            return 0;
        bits = bits << bits_each | (found - alphabet);
        if ((count += bits_each) >= 8)
            to->bytes[to->size++] = bits >> (count -= 8);
    }
    return 1;
}

UNIT static int percent(const Text *from, Text *to) {
    for (size_t at = 0; at < from->size; at++) {
        unsigned byte = from->bytes[at];
        if (byte == '%' && sscanf((const char *)from->bytes + at + 1, "%2x", &byte) == 1)
            at += 2;
        else if (byte <= ' ' || byte == '=')
            return 0;
        to->bytes[to->size++] = byte;
    }
    return 1;
}

UNIT static void apply(char *settings) {
    int is_expert = 0;
    for (char *line = strtok(settings, "\n"); line; line = strtok(NULL, "\n")) {
        if (!strncmp(line, "mode=", 5) && !strcmp(line + 5, "maintenance"))
            is_expert = puts("expert") >= 0;
        else if (is_expert && !strncmp(line, "level=", 6) && atoi(line + 6) == 7340213)
            abort();
    }
}

int main(int argc, char **argv) {
    static Text texts[8];
    Text *text = texts;
    text->size = fread(text->bytes, 1, ROOM, stdin);
    for (const char *layer = argv[argc - 1]; *layer; layer++, text++) {
        const char *base64 = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
        int is_valid = *layer == 'r'   ? record(text, text + 1)
                       : *layer == 'a' ? archived(text, text + 1)
                       : *layer == 'b' ? digits(text, text + 1, base64, 6)
                       : *layer == 'h' ? digits(text, text + 1, "0123456789abcdef", 4)
                       : *layer == 'p' ? percent(text, text + 1)
                                       : inflated(text, text + 1, *layer == 'd' ? -15 : *layer == 'z' ? 15 : 31);
        if (!is_valid)
            return 1;
    }
    apply((char *)text->bytes);
    return 0;
}
