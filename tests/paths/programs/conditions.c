/* Decisions of many kinds, for a comparison with clang's count of MC/DC. */
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#define BOTH(a, b) ((a) && (b))
int g;
static int odd(int x) { return x & 1; }
int and2(int a, int b) { if (a && b) return 1; return 0; }
int stored(int a, int b, int c) { int r = (a > 1 && b < 2) || c == 3; return r; }
bool returned(bool a, bool b, bool c) { return a && (b || c); }
bool bools(bool a, bool b) { if (a && b) return g; return a || b; }
int range(int x) { if (x >= 10 && x <= 20) return 1; return 0; }
int range_c(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }
int either(int x) { if (x == 1 || x == 2 || x == 3) return 1; return 0; }
int flags(unsigned f) { if ((f & 1) && (f & 4)) return 1; return 0; }
struct s { unsigned a : 1, b : 1; uint8_t x, y; };
int fields(struct s v) { if (v.a && v.b) return 1; if (v.x == 1 && v.y == 2) return 2; return 0; }
int loop(int n, int m) { int i = 0; while (i < 3 && n > i) i++; do m++; while (m < 2 && m > -2); return i; }
int ternary(int a, int b, int c) { return a > 0 && b > 0 ? c : 7; }
int tern_cond(int a, int b, int c, int d) { if ((a ? b : c) && d) return 1; return 0; }
int nested_if(int a, int b) { if (a) { if (b) return 1; } return 0; }
int macro(int a, int b, int c) { if (BOTH(a, b) || c) return 1; return 0; }
int calls(int a, int b) { if (odd(a) || odd(b)) return 1; return 0; }
int coupled(int a, int b, int c) { if ((a && b) || (!a && c)) return 1; return 0; }
int floats(float a, float b) { if (a > 1.0f && b == 2.0f) return 1; return 0; }
int float_ne(double a, int b) { if (a != 0.5 || b) return 1; return 0; }
int float_one(double a) { if (a == 0.5) return 1; return 0; }
int six(int a, int b, int c, int d, int e, int f) { if ((a || b) && (c || d) && (e || f)) return 1; return 0; }
int arith(int a, int b) { if (a < 100 && a > -100 && b == a * 2 + 1) return 1; return 0; }
int pointer(const int *p) { if (p && *p > 3) return 1; return 0; }
int elseif(int a, int b, int c) { if (a && b) return 1; else if (b || c) return 2; return 0; }
int wide(long long a, uint8_t b) { for (int i = 0; i < 2 && a != i; i++) if (b == 3 || b == 200) return 1; return 0; }
int argument(int a, int b) { return odd(a && b) + odd(a || b); }
int jumps(int a, int b) { for (int i = 0; i < 2; i++) { if (a == i || b == i) continue; if (a > 5 && b > 5) break; g++; } return 0; }
int ctype(const char *s) { return s[0] == '-' && !strcmp(s + 1, "v"); }
