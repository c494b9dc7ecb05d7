/* Options: --stub rd
 * Right: 2 paths */
int f(void){ if (rd()) return 1; return 0; }
