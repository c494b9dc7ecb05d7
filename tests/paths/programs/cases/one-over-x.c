/* No options.
 * Right: division by zero (gcc 12 folds 1/x even at -O0) */
int f(int x){ return 1 / x; }
