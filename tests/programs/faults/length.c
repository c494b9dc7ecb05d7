/* A record says how long it is, and is read into a buffer that may be too short for it. */
#include <stdio.h>

__attribute__((noipa)) static int show_record(unsigned length) {
    char record[48];
    return fwrite(record, 1, fread(record, 1, length, stdin), stdout);
}

int main(void) {
    unsigned char header[2];
    return fread(header, 1, 2, stdin) == 2 && show_record((header[0] ^ 'a') | (header[1] ^ 'a') << 8) < 0;
}
