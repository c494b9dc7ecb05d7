/* Options: --array m=1 --range n=0..6
 * Right: a crash for n>4 (overwrites priv) */
#include <string.h>
struct msg { char id[4]; int priv; };
void f(struct msg *m, int n){ memset(m->id, 1, n); }
