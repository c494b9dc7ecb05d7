enum { PATH_RETURNS, PATH_CRASHES, PATH_IS_UNDEFINED, PATH_EXITS };

#define NOT_NULL ((void *)0x7ff00000)
#define SAME_FLOAT(actual, expected) ((actual) == (expected) || (__builtin_isnan(actual) && __builtin_isnan(expected)))
#define SAME_POINTER(actual, expected) \
    ((const void *)(actual) == (const void *)(expected) || ((actual) && (const void *)(expected) == NOT_NULL))
#define SAME_TEXT(actual, expected) \
    (SAME_POINTER(actual, expected) || ((actual) && (expected) && !IN_ROW(expected) && \
                                        !__builtin_strcmp((const char *)(actual), (const char *)(expected))))
#define SAME_DATA(actual, expected, data) \
    ((data).size_ ? (actual) && !__builtin_memcmp((const void *)(actual), (data).at_, (data).size_) \
                  : SAME_POINTER(actual, expected) || ((actual) && (expected) && !IN_ROW(expected)))
/* Bytes that were copied into it may have made it something else than 0 or 1. */
#define SAME_BOOL(actual, expected) (!*(const volatile unsigned char *)&(actual) == !(expected))
/* Whether it was one when the test was made. */
#define IS_ADDRESS(pointer) ((unsigned long)(pointer) - 0x7a100000 < 0x5e10000 || ((unsigned long)(pointer) >> 45) - 1 < 3)
#define IN_ROW(pointer) ((unsigned long)(pointer) - (unsigned long)path_row < sizeof *path_row)

/* The test that is running. */
static struct path_test *path_row;

/* Outside the call under test, a stub passes its calls on to the C library. */
static volatile int path_is_running;
extern void *path_dlsym(void *, const char *) __asm__("dlsym");
#define REAL(stub, name) (__extension__(__typeof__(&stub))path_dlsym((void *)-1, name))
__attribute__((destructor)) static void path_end_call(void) {
    path_is_running = 0;
}

/* A local variable that is read before it is set then holds 0, as it did when the test was made. */
__attribute__((noinline, unused)) static void path_clear_stack(void) {
    volatile long words_[512];
    unsigned at_;
    for (at_ = 0; at_ < 512; at_++) words_[at_] = 0;
    (void)words_[0];
}
