/* Exits with 0 only for a double and a float that lie in a narrow window. */
#include <unistd.h>

int main(void) {
    struct { double x; float y; } in;
    if (read(0, &in, 12) != 12) _exit(1);
    if (!(in.x * in.x > 3.5)) _exit(2);
    if ((int)(in.x / 0.5) != 4) _exit(3);
    if (in.y < in.x / 4) _exit(4);
    return 0;
}
