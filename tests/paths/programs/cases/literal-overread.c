/* Options: --range i=0..6
 * Right: a crash for i>3 */
int f(int i){ const char *s = "abc"; return s[i]; }
