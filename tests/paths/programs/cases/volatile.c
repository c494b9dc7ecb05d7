/* Options: --global STATUS
 * Right: two reads may differ: 2 paths, 1 crash */
volatile unsigned STATUS;
int f(void){ unsigned a = STATUS, b = STATUS; if (a != b) return *(int *)0; return 0; }
