/* No options.
 * Right: signed overflow and bad shift flagged */
int f(int a, int b, int s){ return (a + b) / 2 + (1 << s); }
