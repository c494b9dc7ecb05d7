/* Options: --array p=8
 * Right: the odd-address path and its overread, or a caveat */
#include <stdint.h>
int f(const uint8_t *p){ if ((uintptr_t)p & 1) return p[8]; return p[0]; }
