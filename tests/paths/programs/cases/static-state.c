/* No options.
 * Right: a note that st was held at 0 (as is printed for undefined externs) */
int f(int ev){ static int st; if (st == 0 && ev == 1) st = 1; else if (st == 1 && ev == 2) return 100 / (ev - 2); return st; }
