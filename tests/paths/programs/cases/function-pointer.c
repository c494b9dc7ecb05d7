/* Options: --depth 1
 * Right: 3 paths, by a stubbed or named callback */
int f(int (*cb)(int), int x){ if (cb && cb(x) > 3) return 1; return 0; }
