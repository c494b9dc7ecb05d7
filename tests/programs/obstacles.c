/* Three branches that stay open, each for another reason, and one that opens on an abort. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static volatile int verbose;

static int judge(const unsigned char *word) {
    if (word[0] > 'm' && word[0] < 'c')
        return 1;
    if (word[1] == '!')
        return 2;
    if (word[2] == '?')
        abort();
    return 0;
}

int main(void) {
    unsigned char word[16] = "";
    if (verbose)
        puts("never printed");
    if (!fread(word, 1, sizeof word - 1, stdin) || memchr(word, '!', sizeof word))
        return 3;
    return judge(word);
}
