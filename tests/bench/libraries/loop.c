/* Prints how many times a second a fuzz harness runs on one file's bytes, with nothing between two calls. */
#include <stdint.h>
#include <stdio.h>
#include <time.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

/* The best of many short rounds, as `run_rate` takes it. */
int main(void) {
  static uint8_t data[1 << 16];
  size_t size = fread(data, 1, sizeof data, stdin);
  double best = 0;
  for (int round = 0; round < 25; round++) {
    double began = now(), runs = 0;
    for (; now() - began < 0.02; runs += 16)
      for (int turn = 0; turn < 16; turn++) LLVMFuzzerTestOneInput(data, size);
    double rate = runs / (now() - began);
    best = rate > best ? rate : best;
  }
  printf("%.0f\n", best);
  return 0;
}
