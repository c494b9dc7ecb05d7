/* No options.
 * Right: incomplete, as for a system call, or a stubbed clock */
#include <time.h>
int f(void){ if (time(0) % 2) return 1; return 0; }
