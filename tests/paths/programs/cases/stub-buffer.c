/* Options: --stub bus_read:out=buf
 * Right: the division by zero at b[1]==7, or a note that only buf[0] is filled */
int bus_read(unsigned char *buf, int n);
int f(void){ unsigned char b[2] = {0}; bus_read(b, 2); if (b[1] == 7) return 100 / (b[1] - 7); return b[0]; }
