/* Replaces malloc in a checked run. A guarded block has pages of its own between inaccessible ones, and its
   addresses are never used again. It only sets the traps: the tracer judges each fault. See protocol.rs. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define EXPORT __attribute__((visibility("default")))
#define CALLER ((uintptr_t)__builtin_return_address(0))

#define PAGE 4096ul
#define GUARD (4 * PAGE)
#define ALIGNMENT 16ul
#define ARENA 0x300000000000ul
#define ARENA_BYTES within_limit(1ul << 40, 4)
#define LARGEST_BLOCK (1ul << 30)
#define MAX_BLOCKS within_limit(1ul << 22, 1024)
/* A guard costs two system calls. After this many, each place and size gets only a few more. */
#define FREELY_GUARDED 1000
#define GUARDED_FOR_EACH_PLACE 2
/* A live block takes two of the process's 65,530 mappings. */
#define MAX_SAMPLED 20000
#define POOL_BYTES within_limit(2ul << 30, 4)
#define LARGEST_POOLED_CLASS 16
#define POOLED_AND_LIVE 0x6c697665u

enum { TRACER_CALL = 0x5350 };
enum event { HELLO, ALLOCATED, FREED, BAD_FREE };
enum side { NEITHER, AFTER, BEFORE };

struct block {
    uintptr_t first_guard, address, size, is_freed;
};

struct header {
    uint64_t size;
    uint32_t class, mark;
};

/* Blocks are numbered from 1. The tracer writes the first three fields and reads the others. */
static volatile struct {
    uint64_t side, flush_block, traced_block;
    struct block *blocks;
    uint64_t guarded, unguarded;
} state;
#define EVERY_BLOCK UINT64_MAX

static uintptr_t arena_next = ARENA;
static char *pool, *pool_next;
static void *pool_free[LARGEST_POOLED_CLASS + 1];
static uint8_t guarded_at[1 << 16];
static char is_locked;

/* The C library may not be ready yet, and its errno must stay as it is. */
static long call(long number, uintptr_t first, uintptr_t second, long third, long fourth) {
    register long r10 __asm__("r10") = fourth, r8 __asm__("r8") = -1, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* Reserved memory counts against `ulimit -v` and `-d`, so we take at most one part in `parts` of what they allow. */
static uintptr_t within_limit(uintptr_t wanted, uintptr_t parts) {
    static uintptr_t limit;
    if (!limit) {
        struct rlimit space = {RLIM_INFINITY, 0}, data = space;
        call(SYS_getrlimit, RLIMIT_AS, (uintptr_t)&space, 0, 0);
        call(SYS_getrlimit, RLIMIT_DATA, (uintptr_t)&data, 0, 0);
        limit = space.rlim_cur < data.rlim_cur ? space.rlim_cur : data.rlim_cur;
    }
    return wanted < limit / parts ? wanted : limit / parts & -PAGE;
}

static void tell(enum event event, uintptr_t address) {
    call(TRACER_CALL, event, address, 0, 0);
}

static void *reserve(uintptr_t address, size_t length, int protection, int flags) {
    long result = call(SYS_mmap, address, length, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | flags);
    if (result < 0)
        call(SYS_exit_group, 125, 0, 0, 0);
    return (void *)result;
}

static void lock(void) {
    while (__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE))
        call(SYS_sched_yield, 0, 0, 0, 0);
    if (pool)
        return;
    reserve(ARENA, ARENA_BYTES, PROT_NONE, MAP_FIXED_NOREPLACE);
    state.blocks = reserve(0, MAX_BLOCKS * sizeof(struct block), PROT_READ | PROT_WRITE, 0);
    pool = pool_next = reserve(0, POOL_BYTES, PROT_READ | PROT_WRITE, 0);
    tell(HELLO, (uintptr_t)&state);
}

static void unlock(void) {
    __atomic_clear(&is_locked, __ATOMIC_RELEASE);
}

__attribute__((constructor)) static void start(void) {
    lock();
    unlock();
}

static uintptr_t round_up(uintptr_t value, uintptr_t step) {
    return (value + step - 1) & -step;
}

static void *allocate_guarded(size_t size, size_t alignment) {
    uint64_t number = state.guarded + 1;
    uintptr_t start = round_up(arena_next + GUARD, alignment), length = round_up(size, PAGE);
    if (number == MAX_BLOCKS || start + length + GUARD > ARENA + ARENA_BYTES ||
        call(SYS_mprotect, start, length, PROT_READ | PROT_WRITE, 0))
        return NULL;
    /* The size of a type is a multiple of its alignment, so a block that is flush with its guard seldom minds. */
    if (alignment < ALIGNMENT && state.flush_block != EVERY_BLOCK && state.flush_block != number)
        alignment = ALIGNMENT;
    uintptr_t address = state.side == BEFORE ? start : (start + length - size) & -alignment;
    state.blocks[number - 1] = (struct block){arena_next, address, size, 0};
    state.guarded = number;
    arena_next = start + length + GUARD;
    if (number == state.traced_block)
        tell(ALLOCATED, address);
    return (void *)address;
}

static void *allocate_pooled(size_t size) {
    uint32_t class = size <= ALIGNMENT ? 4 : 64 - __builtin_clzl(size - 1);
    char *block = pool_free[class];
    if (block) {
        pool_free[class] = *(void **)block;
    } else {
        block = pool_next + sizeof(struct header);
        if (block + (1ul << class) > pool + POOL_BYTES)
            return NULL;
        pool_next = block + (1ul << class);
    }
    ((struct header *)block)[-1] = (struct header){size, class, POOLED_AND_LIVE};
    state.unguarded += state.side != NEITHER;
    return block;
}

static int deserves_guard(size_t size, uintptr_t caller) {
    if (state.side == NEITHER || state.guarded >= MAX_SAMPLED)
        return 0;
    /* The depth of the stack tells apart the callers of a wrapper such as xmalloc. */
    uintptr_t place = (caller << 20 ^ (uintptr_t)__builtin_frame_address(0)) + (size << 44);
    uint8_t *count = &guarded_at[place * 0x9e3779b97f4a7c15 >> 48];
    int is_rare = *count < GUARDED_FOR_EACH_PLACE;
    *count += is_rare;
    return is_rare || state.guarded < FREELY_GUARDED;
}

static void *allocate(size_t size, size_t alignment, uintptr_t caller) {
    void *block = NULL;
    if (size < LARGEST_BLOCK && alignment < LARGEST_BLOCK) {
        lock();
        int fits_pool = size <= 1ul << LARGEST_POOLED_CLASS && alignment <= ALIGNMENT;
        block = fits_pool && !deserves_guard(size, caller) ? allocate_pooled(size) : allocate_guarded(size, alignment);
        unlock();
    }
    if (!block)
        errno = ENOMEM;
    return block;
}

static struct header *pooled(void *pointer) {
    return (uintptr_t)pointer - (uintptr_t)pool < POOL_BYTES ? (struct header *)pointer - 1 : NULL;
}

/* NULL unless the pointer is that of a live guarded block. */
static struct block *guarded(void *pointer) {
    size_t low = 0, high = state.guarded;
    while (low < high) {
        size_t middle = (low + high) / 2;
        struct block *block = &state.blocks[middle];
        if (block->address == (uintptr_t)pointer)
            return block->is_freed ? NULL : block;
        if (block->address < (uintptr_t)pointer)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

EXPORT void free(void *pointer) {
    if (!pointer)
        return;
    lock();
    struct header *header = pooled(pointer);
    struct block *block = header ? NULL : guarded(pointer);
    if (block) {
        block->is_freed = 1;
        uintptr_t start = block->address & -PAGE, end = round_up(block->address + block->size, PAGE);
        if (end > start)
            call(SYS_mmap, start, end - start, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED);
        if ((uint64_t)(block - state.blocks) + 1 == state.traced_block)
            tell(FREED, block->address);
    } else if (!header) {
        tell(BAD_FREE, (uintptr_t)pointer);
    } else if (header->mark == POOLED_AND_LIVE && header->class <= LARGEST_POOLED_CLASS) {
        header->mark = 0;
        *(void **)pointer = pool_free[header->class];
        pool_free[header->class] = pointer;
    }
    unlock();
}

EXPORT size_t malloc_usable_size(void *pointer) {
    struct header *header = pooled(pointer);
    struct block *block = header ? NULL : guarded(pointer);
    return header ? header->size : block ? block->size : 0;
}

EXPORT void *malloc(size_t size) {
    return allocate(size, 1, CALLER);
}

EXPORT void *calloc(size_t count, size_t size) {
    void *block = allocate(__builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size, 1, CALLER);
    return pooled(block) ? memset(block, 0, size) : block;
}

EXPORT void *realloc(void *old, size_t size) {
    struct header *header = pooled(old);
    if (header && size && size <= 1ul << header->class) {
        header->size = size;
        return old;
    }
    size_t old_size = malloc_usable_size(old);
    void *block = old && !size ? NULL : allocate(size, 1, CALLER);
    if (block && old)
        memcpy(block, old, old_size < size ? old_size : size);
    if (block || !size)
        free(old);
    return block;
}

EXPORT void *memalign(size_t alignment, size_t size) {
    size_t power = 1;
    while (power < alignment && power < LARGEST_BLOCK)
        power *= 2;
    return allocate(size, power, CALLER);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    return memalign(alignment, size);
}

EXPORT int posix_memalign(void **result, size_t alignment, size_t size) {
    if (alignment < sizeof(void *) || alignment & (alignment - 1))
        return EINVAL;
    void *block = allocate(size, alignment, CALLER);
    if (block)
        *result = block;
    return block ? 0 : ENOMEM;
}

EXPORT void *valloc(size_t size) {
    return allocate(size, PAGE, CALLER);
}

EXPORT void *pvalloc(size_t size) {
    return allocate(size < LARGEST_BLOCK ? round_up(size, PAGE) : size, PAGE, CALLER);
}
