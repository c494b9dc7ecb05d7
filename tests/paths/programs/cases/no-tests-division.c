/* No options.
 * Right: at least the first concrete run as a test */
int f(long long t){ long long d = t / 86400; int r = t % 86400; if (r < 0) { r += 86400; d--; } int w = (3 + d) % 7; if (w < 0) w += 7; int q = d / 146097, e = d % 146097; if (e < 0) { e += 146097; q--; } int c = e / 36524; if (c == 4) c--; return c + w + q; }
