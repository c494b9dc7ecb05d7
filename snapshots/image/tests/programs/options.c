/* Options and a keyword that only its tables and constants give away. */
#include <getopt.h>
#include <stddef.h>
#include <string.h>

static int quiet;
static const struct option options[] = {
    {"width", required_argument, NULL, 'w'}, {"quiet", no_argument, &quiet, 1}, {NULL, 0, NULL, 0}};

/* The linker keeps these two only as the ends of longer strings. */
const char *const reserved[] = {"until", "statement_until", "statement_unless"};

int main(int argc, char **argv) {
    return strcmp(argv[2], "unless") + getopt_long(argc, argv, "+w:x", options, NULL) + strcmp(argv[0], "sideways") + strcmp(argv[1], "-depth");
}
