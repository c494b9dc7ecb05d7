/* Options: --array a=40
 * Right: modes 5, 6, 7 and the division by zero within a few tests */
int f(int mode, const int *a){
  int n = 0;
  if (mode == 5) { for (int i = 0; i < 40; i++) if (a[i] == 3) n += 2; return n; }
  if (mode == 6) { for (int i = 0; i < 40; i++) if (a[i] == 4) n += 3; return n; }
  if (mode == 7) return 100 / a[0];
  for (int i = 0; i < 40; i++) if (a[i] > 0) n++;
  return n;
}
