/* Declared by hand, so that no header's names can clash with those of the code under test. */
extern int path_dprintf(int, const char *, ...) __asm__("dprintf");
extern int path_fork(void) __asm__("fork");
extern int path_waitpid(int, int *, int) __asm__("waitpid");
extern unsigned path_alarm(unsigned) __asm__("alarm");
extern void path_exit(int) __asm__("exit");
extern void (*path_signal(int, void (*)(int)))(int) __asm__("signal");

enum { PATH_RETURNED = 120, PATH_FAILED, PATH_CRASHED };

#define ASSERT(condition) path_assert((condition), #condition)
#define REQUIRE(condition) ((condition) ? (void)0 : (path_assert(0, #condition), path_exit(PATH_FAILED)))

static unsigned long path_number;
static const char *path_name;
static int path_failed, path_is_undefined;

static void path_assert(int holds, const char *text) {
    if (holds || path_is_undefined) return;
    path_dprintf(2, "test %lu (%s): assertion failed: %s\n", path_number + 1, path_name, text);
    path_failed = 1;
}
