
/* Declared by hand, so that no header's names can clash with those of the code under test. */
extern int path_dprintf(int, const char *, ...) __asm__("dprintf");
extern int path_fork(void) __asm__("fork");
extern int path_waitpid(int, int *, int) __asm__("waitpid");
extern void path_exit(int) __asm__("exit");
extern void (*path_signal(int, void (*)(int)))(int) __asm__("signal");

enum { PATH_RETURNS, PATH_CRASHES, PATH_IS_UNDEFINED, PATH_EXITS };
enum { PATH_RETURNED = 120, PATH_FAILED, PATH_CRASHED };

#define NOT_NULL ((void *)0x7ff00000)
#define ASSERT(condition) path_assert((condition), #condition)
#define SAME_FLOAT(actual, expected) ((actual) == (expected) || (__builtin_isnan(actual) && __builtin_isnan(expected)))
#define SAME_POINTER(actual, expected) \
    ((const void *)(actual) == (const void *)(expected) || ((actual) && (const void *)(expected) == NOT_NULL))
#define SAME_TEXT(actual, expected) \
    (SAME_POINTER(actual, expected) || ((actual) && (expected) && !IN_TABLE(expected) && \
                                        !__builtin_strcmp((const char *)(actual), (const char *)(expected))))
#define IN_TABLE(pointer) ((unsigned long)(pointer) - (unsigned long)path_tests < sizeof path_tests)

static unsigned long path_number;
static int path_failed;

static void path_assert(int holds, const char *text) {
    if (holds) return;
    path_dprintf(2, "test %lu: assertion failed: %s\n", path_number + 1, text);
    path_failed = 1;
}
/* TABLE */

/* Leaving through exit() lets gcov keep its counts. */
static void path_crashed(int number) {
    (void)number;
    path_exit(PATH_CRASHED);
}

/* A local variable that is read before it is set then holds 0, as it did when the test was made. */
__attribute__((noinline)) static void path_clear_stack(void) {
    volatile long words_[512];
    unsigned at_;
    for (at_ = 0; at_ < 512; at_++) words_[at_] = 0;
    (void)words_[0];
}

/* In a process of its own, a test starts from the program's first state, and may crash or exit. */
static void path_run_apart(struct path_test *row_) {
    int status_ = 0, child_ = path_fork();
    if (child_ == 0) {
        int number_;
        for (number_ = 4; number_ <= 11; number_++) path_signal(number_, path_crashed); /* SIGILL to SIGSEGV */
        path_clear_stack();
        path_run(row_);
        path_exit(path_failed ? PATH_FAILED : PATH_RETURNED);
    }
    ASSERT(child_ > 0 && path_waitpid(child_, &status_, 0) == child_);
    status_ = status_ & 127 ? PATH_CRASHED : status_ >> 8;
    if (row_->ending == PATH_RETURNS) ASSERT(status_ == PATH_RETURNED);
    if (row_->ending == PATH_CRASHES) ASSERT(status_ == PATH_CRASHED);
    if (row_->ending >= PATH_EXITS) ASSERT(status_ == row_->ending - PATH_EXITS);
}

int main(void) {
    unsigned long failures_ = 0;
    for (path_number = 0; path_number != PATH_COUNT; path_number++) {
        struct path_test *row_ = &path_tests[path_number];
        path_failed = 0;
        path_clear_stack();
        if (PATH_KEEPS_STATE || row_->ending != PATH_RETURNS) path_run_apart(row_);
        else path_run(row_);
        failures_ += path_failed != 0;
    }
    path_dprintf(1, "%lu of %lu tests behave as recorded\n", path_number - failures_, path_number);
    return failures_ != 0;
}
