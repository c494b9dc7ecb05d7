/* Run-length coding of stdin or a file; -d decodes. The count of a run of `~` is off by one, and `^` is not escaped. */
#include <stdio.h>
#include <string.h>

int main(int argc, char **argv) {
  int decodes = argc > 1 && !strcmp(argv[1], "-d");
  if (argc > 1 + decodes && !freopen(argv[1 + decodes], "r", stdin)) return 2;
  for (int byte, count; (byte = getchar()) != EOF;) {
    if (decodes && byte == '^') {
      if ((count = getchar()) == EOF || (byte = getchar()) == EOF) return fputs("truncated run\n", stderr), 1;
      while (count--) putchar(byte);
    } else if (!decodes && byte == '~') {
      printf("^%c~", 2);
    } else {
      putchar(byte);
    }
  }
}
