/* Options: --array d=1
 * Right: 2 paths; user is never read */
struct dev { int gain; void *user; };
int f(struct dev *d){ if (d->gain > 3) return 1; return 0; }
