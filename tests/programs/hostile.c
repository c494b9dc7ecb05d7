/* Everything about it is markup: its function's name, this line <img src=x onerror=alert(1)>, and its last words. */
#include <stdio.h>
#include <stdlib.h>

static void judge(int first) __asm__("\"<b id=injected>'&amp;]]>\"");

static void judge(int first) {
    if (first == '<') { /* </div></pre><b id=injected> */
        fputs("</pre>]]><b id=injected>\033[2J\xef\xbf\xbe\xff\n", stderr);
        abort();
    }
}

int main(void) {
    judge(getchar());
    return 0;
}
