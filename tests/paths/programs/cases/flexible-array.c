/* Options: --array p=1
 * Right: the trailing array can be sized; no crash */
struct pkt { unsigned char n; unsigned char d[]; };
int f(struct pkt *p){ if (p->n == 2) return p->d[1]; return 0; }
