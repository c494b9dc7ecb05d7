/* examples/radamsa.py without Python's start-up, which would take most of Radamsa's time. Link with pyradamsa's library. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

void init(void);
size_t radamsa(uint8_t *input, size_t length, uint8_t *mutant, size_t limit, unsigned seed);

int main(void) {
  static uint8_t input[1 << 16], mutant[1 << 16];
  const char *seed = getenv("SPANDREL_SEED");
  size_t length = fread(input, 1, sizeof input, stdin);
  init();
  length = radamsa(input, length, mutant, sizeof mutant, seed ? atoi(seed) : 0);
  return fwrite(mutant, 1, length, stdout) != length;
}
