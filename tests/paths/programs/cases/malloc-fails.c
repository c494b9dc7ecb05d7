/* No options.
 * Right: 2 paths */
#include <stdlib.h>
int f(int x){ int *p = malloc(4); if (!p) return -1; *p = x; return 0; }
