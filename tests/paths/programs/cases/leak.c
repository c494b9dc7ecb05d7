/* No options.
 * Right: a leak for x!=0 */
#include <stdlib.h>
int f(int x){ char *p = malloc(8); if (x) return -1; free(p); return 0; }
