/* No options.
 * Right: 2 paths, no crash */
#define SR (*(volatile unsigned *)0x40011000u)
int f(void){ if (SR & 0x20) return 1; return 0; }
