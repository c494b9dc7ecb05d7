/* No options.
 * Right: 3 paths, or incomplete */
#include <time.h>
#include <stdlib.h>
int f(void){ if (getenv("MODE")) return 2; if (rand() % 2 == 0) return 1; return 0; }
