/* No options.
 * Right: a read of uninitialised k is flagged */
int f(int x){ int k; if (x > 0) k = 1; return k; }
