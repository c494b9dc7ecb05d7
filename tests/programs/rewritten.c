/* Answers one command from stdin. With -DNEW it has been rewritten, and some answers have changed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#ifndef NEW
#define NEW 0
#endif

static void shout(const char *text) {
  for (; *text; text++) putchar(*text >= 'a' && *text <= (NEW ? 'y' : 'z') ? *text - 32 : *text);
}

static int save(const char *text) {
  FILE *file = fopen("saved", "w");
  fputs(text, file);
  if (NEW && strchr(text, '#')) fputs("comment\n", file);
  return fclose(file);
}

static int count(const char *text) {
  if (NEW && strchr(text, '-')) return fprintf(stderr, "cannot count '%s'\n", text), 1;
  printf("%zu\n", strlen(text));
  return 0;
}

/* All but the last word varies from run to run, and between the builds. */
static void stamp(const char *text) {
  unsigned luck;
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int i = 0; i <= NEW; i++) getrandom(&luck, sizeof luck, 0), clock_gettime(CLOCK_MONOTONIC, &end);
  long nanos = (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec;
  printf("%p %u %ld %d\n", malloc(1 + 64 * NEW) + 64 * NEW, luck, nanos, NEW && strchr(text, '!'));
}

int main(int argc, char **argv) {
  char line[256] = "";
  fread(line, 1, sizeof line - 1, stdin);
  if (argc > 1) printf("%s\n", argv[1]);
  switch (line[0]) {
  case 'u': return shout(line + 1), 0;
  case 'w': return save(line + 1);
  case 'c': return count(line + 1);
  case 't': return stamp(line + 1), 0;
  case 'h': return printf("usage: %s, or %s\n", argv[0], strrchr(argv[0], '/') + 1), 0;
  case 'v': return printf("version %d\nbye\n", NEW), 0;
  default: return puts(NEW ? "what?" : "eh?"), fputs(NEW ? "unknown\n" : "bad\n", stderr), 1 + NEW;
  }
}
