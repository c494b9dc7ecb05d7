/* The allocation with this number fails, counted from 1. Hidden, so that the C library's own calls do not count. */
enum { NO_FAILURE };
static unsigned char failing_allocation;
static unsigned long path_allocations;

#define PATH_ALLOCATOR(name, parameters, arguments) \
    static void *path_##name parameters { \
        void *(*real_)parameters; \
        *(void **)&real_ = path_dlsym((void *)-1, #name); \
        return ++path_allocations == failing_allocation ? 0 : real_ arguments; \
    } \
    extern __typeof__(path_##name) path_##name##_alias __asm__(#name) \
        __attribute__((weak, visibility("hidden"), alias("path_" #name)))

PATH_ALLOCATOR(malloc, (unsigned long size_), (size_));
PATH_ALLOCATOR(calloc, (unsigned long count_, unsigned long size_), (count_, size_));
PATH_ALLOCATOR(realloc, (void *old_, unsigned long size_), (old_, size_));
