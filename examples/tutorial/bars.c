/* Draws a bar chart from lines such as "apples 7". It has one bug, which docs/tutorial.md finds and fixes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct chart {
    long limit, width;
    char pen;
};

static void fail(const char *why) {
    fprintf(stderr, "bars: %s\n", why);
    exit(1);
}

static void configure(struct chart *chart, const char *setting, const char *value) {
    long number = strtol(value, NULL, 10);
    if (strcmp(setting, "width") == 0) {
        if (number < 1 || number > 72)
            fail("the width must be from 1 to 72");
        chart->width = number;
    } else if (strcmp(setting, "limit") == 0) {
        if (number < 0 || number > 1000000)
            fail("the limit is out of range");
        chart->limit = number;
    } else if (strcmp(setting, "pen") == 0) {
        chart->pen = value[0];
    } else {
        fail("unknown setting");
    }
}

static void draw(const struct chart *chart, const char *label, long value) {
    if (value < 0)
        fail("a value is negative");
    if (value > chart->limit)
        value = chart->limit;
    long length = value * chart->width / chart->limit;
    printf("%-12s ", label);
    while (length-- > 0)
        putchar(chart->pen);
    putchar('\n');
}

int main(void) {
    struct chart chart = {.limit = 10, .width = 40, .pen = '#'};
    char line[128], word[32], value[32];
    while (fgets(line, sizeof line, stdin)) {
        if (sscanf(line, "%31s %31s", word, value) != 2)
            fail("a line needs two words");
        if (word[0] == '.')
            configure(&chart, word + 1, value);
        else
            draw(&chart, word, strtol(value, NULL, 10));
    }
    if (fflush(stdout) != 0)
        fail("cannot write the chart");
    return 0;
}
