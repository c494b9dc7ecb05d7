/* Short names are also the mangled forms of C++'s types: `f` of float, and `i` of int. */
static inline __attribute__((always_inline)) void i(int x) {
    if (x == 3) __asm__ volatile("inside: nop");
}

static inline __attribute__((always_inline)) void a_name_that_two_programs_share(int x) {
    i(x);
}

__attribute__((noinline, used)) void f(int x) {
    a_name_that_two_programs_share(x);
}

int main(int count, char **words) {
    f(count);
    return !words;
}
