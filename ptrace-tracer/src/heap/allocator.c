/* Replaces malloc in a checked run. A guarded block has pages of its own between inaccessible ones, and its
   addresses are never used again. It only sets the traps: the tracer judges each fault. With canaries a run makes no
   system call, and tells only that something is amiss: a few blocks end at fences that were put up beforehand, and
   the others show only writes. See protocol.rs. */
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
#define POOL ((char *)0x310000010000)
#define FENCED ((char *)0x317000000000)
#define BLOCKS ((struct block *)0x318000000000)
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
#define POOLED_AND_FREE 0x66726565u
#define WATCHED 0xb7a3c5d9u
#define QUARANTINED 0xc9e1b5f3u
/* A watched block has this much of a canary after it, and as much of a freed one is filled. */
#define SHORTEST_CANARY 16
#define LONGEST_CANARY 64
#define LONGEST_POISON 512
/* A freed block is used again after this many others have been freed. */
#define QUARANTINE_BLOCKS 256
/* A run's fenced blocks each cost a page to put back, so only the first from each place has a slot. */
#define SLOTS 64
#define SLOT_BYTES (17 * PAGE)
#define FENCED_BYTES (SLOTS * (SLOT_BYTES + GUARD))
#define FENCED_PLACES 4096
/* The canaries of a server's start-up are looked at after each run only if its blocks take no more than this. */
#define SMALL_START_UP (64ul << 10)
/* Fills the bytes that alignment leaves between a block and its guard. */
#define PADDING 0xa5
/* A freed block of up to this size keeps its contents, for a run that goes on past a use of it. */
#define LARGEST_KEPT (4 * PAGE)

enum { TRACER_CALL = 0x5350 };
enum event { HELLO, ALLOCATED, FREED, BAD_FREE, PADDING_WRITTEN, NTH_ALLOCATED, DAMAGED_AFTER, DAMAGED_BEFORE };
enum mode { IDLE, AFTER, BEFORE, LEAKS, CANARIES };

struct block {
    uintptr_t first_guard, address, size, is_freed, serial, place;
};

struct header {
    uint32_t size, serial;
    uint16_t class, place;
    uint32_t mark;
};

/* Guarded blocks are numbered from 1, and every block has a serial number. The tracer writes the first line of
   fields and the last, and reads the second. */
static volatile struct {
    uint64_t mode, flush_block, misaligned_block, traced_block, traced_serial;
    uint64_t guarded, unguarded, pool_used, last_look;
    uint64_t pool_used_by_start_up;
} state;
#define EVERY_BLOCK UINT64_MAX

static uintptr_t arena_next = ARENA;
static uint32_t serial;
static void *pool_free[LARGEST_POOLED_CLASS + 1];
static struct header *quarantine[QUARANTINE_BLOCKS];
static unsigned quarantined;
static uint8_t guarded_at[1 << 16];
static struct header *fenced[SLOTS];
static unsigned fenced_count;
static uint8_t fenced_at[FENCED_PLACES / 8];
static char is_locked, has_started;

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

static long tell(enum event event, uintptr_t address) {
    return call(TRACER_CALL, event, address, 0, 0);
}

static void reserve(uintptr_t address, size_t length, int protection) {
    if (call(SYS_mmap, address, length, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE) < 0)
        call(SYS_exit_group, 125, 0, 0, 0);
}

static void lock(void) {
    while (__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE))
        call(SYS_sched_yield, 0, 0, 0, 0);
    if (has_started)
        return;
    has_started = 1;
    reserve(ARENA, ARENA_BYTES, PROT_NONE);
    reserve((uintptr_t)BLOCKS, MAX_BLOCKS * sizeof(struct block), PROT_READ | PROT_WRITE);
    reserve((uintptr_t)POOL, POOL_BYTES, PROT_READ | PROT_WRITE);
    reserve((uintptr_t)FENCED, FENCED_BYTES, PROT_NONE);
    for (char *slot = FENCED; slot < FENCED + FENCED_BYTES; slot += SLOT_BYTES + GUARD)
        call(SYS_mprotect, (uintptr_t)slot, SLOT_BYTES, PROT_READ | PROT_WRITE, 0);
    tell(HELLO, (uintptr_t)&state);
}

static void unlock(void) {
    __atomic_clear(&is_locked, __ATOMIC_RELEASE);
}

static void last_look(void);

__attribute__((constructor)) static void start(void) {
    state.last_look = (uintptr_t)last_look;
    lock();
    unlock();
}

static uintptr_t round_up(uintptr_t value, uintptr_t step) {
    return (value + step - 1) & -step;
}

static void check_padding(const struct block *block) {
    const unsigned char *byte = (unsigned char *)(block->address + block->size);
    for (; state.mode == AFTER && !block->is_freed && (uintptr_t)byte % PAGE; byte++)
        if (*byte != PADDING) {
            tell(PADDING_WRITTEN, (uintptr_t)byte);
            return;
        }
}

static int is_fenced(const void *pointer) {
    return (uintptr_t)pointer - (uintptr_t)FENCED < FENCED_BYTES;
}

static size_t capacity(const struct header *header) {
    uintptr_t offset = (uintptr_t)(header + 1) - (uintptr_t)FENCED;
    return is_fenced(header) ? SLOT_BYTES - offset % (SLOT_BYTES + GUARD) : 1ul << header->class;
}

/* The bytes of a watched or quarantined block that hold the pattern. */
static size_t watched_part(struct header *header, unsigned char **start) {
    int is_live = header->mark == WATCHED;
    size_t length = is_live ? capacity(header) - header->size : header->size;
    size_t longest = is_live ? LONGEST_CANARY : LONGEST_POISON;
    *start = (unsigned char *)(header + 1) + (is_live ? header->size : 0);
    return length < longest ? length : longest;
}

static void watch(struct header *header, uint32_t mark) {
    unsigned char *start;
    header->mark = mark;
    size_t length = watched_part(header, &start);
    memset(start, PADDING, length);
}

static int is_header_whole(const struct header *header) {
    uint32_t mark = header->mark;
    int is_plain = mark == POOLED_AND_LIVE || mark == POOLED_AND_FREE;
    int is_watched = (mark == WATCHED || mark == QUARANTINED) && header->place == (uint16_t)WATCHED;
    return (is_plain || is_watched) && header->class >= 4 && header->class < 32 && header->size <= capacity(header);
}

/* The tracer ends the run at any damage. */
static void check_canary(struct header *header) {
    unsigned char *start;
    if (!is_header_whole(header)) {
        tell(DAMAGED_BEFORE, 0);
    } else if (header->mark == WATCHED || header->mark == QUARANTINED) {
        size_t length = watched_part(header, &start);
        if (length && (*start != PADDING || memcmp(start, start + 1, length - 1)))
            tell(DAMAGED_AFTER, 0);
    }
}

static void check_all_canaries(void) {
    for (unsigned slot = 0; slot < fenced_count; slot++)
        check_canary(fenced[slot]);
    uint64_t skipped = state.pool_used_by_start_up > SMALL_START_UP ? state.pool_used_by_start_up : 0;
    for (unsigned index = 0; skipped && index < QUARANTINE_BLOCKS && quarantine[index]; index++)
        check_canary(quarantine[index]);
    for (char *next = POOL + skipped; next < POOL + state.pool_used;) {
        struct header *header = (struct header *)next;
        check_canary(header);
        next += sizeof *header + (1ul << (header->class & 31));
    }
}

/* The driver of a function calls this itself. The lock is taken if `exit` is called from a signal's handler, or while another thread allocates. */
__attribute__((destructor)) EXPORT void spandrel_check_heap(void) {
    if (__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE))
        return;
    for (uint64_t index = 0; index < state.guarded; index++)
        check_padding(&BLOCKS[index]);
    if (state.mode == CANARIES)
        check_all_canaries();
    unlock();
}

/* A server does not exit, so one of its threads is sent here once the dialogue is over. */
static void last_look(void) {
    spandrel_check_heap();
    call(SYS_exit_group, 0, 0, 0, 0);
}

static void *allocate_guarded(size_t size, size_t alignment, uint16_t place) {
    uint64_t number = state.guarded + 1;
    uintptr_t start = round_up(arena_next + GUARD, alignment), length = round_up(size, PAGE);
    if (number == MAX_BLOCKS || start + length + GUARD > ARENA + ARENA_BYTES ||
        call(SYS_mprotect, start, length, PROT_READ | PROT_WRITE, 0))
        return NULL;
    /* The size of a type is a multiple of its alignment, so a block that is flush with its guard seldom minds. */
    if (alignment < ALIGNMENT && state.flush_block != EVERY_BLOCK && state.flush_block != number)
        alignment = ALIGNMENT;
    if (number == state.misaligned_block)
        alignment = 1;
    uintptr_t address = state.mode == BEFORE ? start : (start + length - size) & -alignment;
    for (uintptr_t byte = address + size; state.mode != BEFORE && byte % PAGE; byte++)
        *(volatile unsigned char *)byte = PADDING;
    BLOCKS[number - 1] = (struct block){arena_next, address, size, 0, serial, place};
    state.guarded = number;
    arena_next = start + length + GUARD;
    if (number == state.traced_block)
        tell(ALLOCATED, address);
    return (void *)address;
}

static uint32_t class_of(size_t size) {
    return size <= ALIGNMENT ? 4 : 64 - __builtin_clzl(size - 1);
}

static void *allocate_pooled(size_t size, uint32_t class, int may_reuse, uint16_t place) {
    char *block = may_reuse ? pool_free[class] : NULL;
    if (block) {
        pool_free[class] = *(void **)block;
        /* Pointers from its earlier life would hide leaks. */
        if (state.mode == LEAKS)
            memset(block, 0, 1ul << class);
    } else {
        block = POOL + state.pool_used + sizeof(struct header);
        if (block + (1ul << class) > POOL + POOL_BYTES)
            return NULL;
        state.pool_used = block + (1ul << class) - POOL;
    }
    ((struct header *)block)[-1] = (struct header){size, serial, class, place, POOLED_AND_LIVE};
    state.unguarded += state.mode == AFTER || state.mode == BEFORE;
    return block;
}

/* Its class is one that is never used again. */
static void *allocate_fenced(size_t size, size_t alignment) {
    if (alignment < ALIGNMENT && state.flush_block != EVERY_BLOCK)
        alignment = ALIGNMENT;
    uintptr_t fence = (uintptr_t)FENCED + fenced_count * (SLOT_BYTES + GUARD) + SLOT_BYTES;
    struct header *header = fenced[fenced_count++] = (struct header *)((fence - size) & -alignment) - 1;
    *header = (struct header){size, serial, LARGEST_POOLED_CLASS + 1, (uint16_t)WATCHED, WATCHED};
    watch(header, WATCHED);
    return header + 1;
}

static int deserves_fence(size_t size, size_t alignment, uint16_t place) {
    uint8_t *byte = &fenced_at[place % FENCED_PLACES / 8], bit = 1 << place % 8;
    if (fenced_count == SLOTS || *byte & bit || size > SLOT_BYTES - PAGE || alignment >= PAGE)
        return 0;
    *byte |= bit;
    return 1;
}

static void *allocate_watched(size_t size, size_t alignment) {
    /* Fillers of 32 bytes, and one of 48 if need be, bring the next block to its alignment. */
    for (uintptr_t next; (next = (uintptr_t)POOL + state.pool_used + sizeof(struct header)) % alignment;)
        if (!allocate_pooled(0, next % 32 ? 5 : 4, 0, 0))
            return NULL;
    uint32_t class = class_of(size + SHORTEST_CANARY);
    struct header *block = allocate_pooled(size, class, class <= LARGEST_POOLED_CLASS && alignment <= ALIGNMENT, (uint16_t)WATCHED);
    if (block)
        watch(block - 1, WATCHED);
    return block;
}

static void release_pooled(struct header *header) {
    header->mark = POOLED_AND_FREE;
    if (header->class <= LARGEST_POOLED_CLASS) {
        *(void **)(header + 1) = pool_free[header->class];
        pool_free[header->class] = header + 1;
    }
}

static void free_watched(struct header *header) {
    check_canary(header);
    if (header->mark != WATCHED)
        tell(DAMAGED_AFTER, 0);
    watch(header, QUARANTINED);
    struct header **oldest = &quarantine[quarantined++ % QUARANTINE_BLOCKS];
    if (*oldest) {
        check_canary(*oldest);
        release_pooled(*oldest);
    }
    *oldest = header;
}

/* A hash of who asks for how much. The depth of the stack tells apart the callers of a wrapper such as xmalloc. */
static uint16_t place_of(size_t size, uintptr_t caller) {
    return ((caller << 20 ^ (uintptr_t)__builtin_frame_address(0)) + (size << 44)) * 0x9e3779b97f4a7c15 >> 48;
}

static int deserves_guard(uint16_t place) {
    if (state.mode == IDLE || state.mode == LEAKS || state.guarded >= MAX_SAMPLED)
        return 0;
    uint8_t *count = &guarded_at[place];
    int is_rare = *count < GUARDED_FOR_EACH_PLACE;
    *count += is_rare;
    return is_rare || state.guarded < FREELY_GUARDED;
}

static void *allocate(size_t size, size_t alignment, uintptr_t caller) {
    void *block = NULL;
    if (size < LARGEST_BLOCK && alignment < LARGEST_BLOCK) {
        lock();
        int fits_pool = size <= 1ul << LARGEST_POOLED_CLASS && alignment <= ALIGNMENT;
        uint16_t place = place_of(size, caller);
        if (++serial >= state.traced_serial && state.traced_serial)
            state.traced_serial = tell(NTH_ALLOCATED, serial);
        if (state.mode == CANARIES && deserves_fence(size, alignment, place))
            block = allocate_fenced(size, alignment);
        else if (state.mode == CANARIES && alignment <= LARGEST_KEPT)
            block = allocate_watched(size, alignment);
        else if (fits_pool && !deserves_guard(place))
            block = allocate_pooled(size, class_of(size), 1, place);
        else
            block = allocate_guarded(size, alignment, place);
        unlock();
    }
    if (!block)
        errno = ENOMEM;
    return block;
}

static struct header *pooled(void *pointer) {
    return (uintptr_t)pointer - (uintptr_t)POOL < POOL_BYTES || is_fenced(pointer) ? (struct header *)pointer - 1 : NULL;
}

/* NULL unless the pointer is that of a live guarded block. */
static struct block *guarded(void *pointer) {
    size_t low = 0, high = state.guarded;
    while (low < high) {
        size_t middle = (low + high) / 2;
        struct block *block = &BLOCKS[middle];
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
        check_padding(block);
        block->is_freed = 1;
        uintptr_t start = block->address & -PAGE, end = round_up(block->address + block->size, PAGE);
        if (end - start <= LARGEST_KEPT)
            call(SYS_mprotect, start, end - start, PROT_NONE, 0);
        else
            call(SYS_mmap, start, end - start, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED);
        if ((uint64_t)(block - BLOCKS) + 1 == state.traced_block)
            tell(FREED, block->address);
    } else if (!header) {
        tell(BAD_FREE, (uintptr_t)pointer);
    } else if (header->mark == POOLED_AND_LIVE) {
        release_pooled(header);
    } else if (state.mode == CANARIES) {
        free_watched(header);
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

/* For the driver of a function. No canary shows a read, so the input ends where the pool does, before unmapped memory. */
EXPORT void *spandrel_allocate_input(size_t size) {
    if (state.mode != CANARIES || state.pool_used + size + PAGE > POOL_BYTES / 2)
        return allocate(size, 1, CALLER);
    char *block = POOL + POOL_BYTES - size;
    struct header header = {size, ++serial, 0, 0, POOLED_AND_LIVE};
    memcpy(block - sizeof header, &header, sizeof header);
    return block;
}

EXPORT void *calloc(size_t count, size_t size) {
    void *block = allocate(__builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size, 1, CALLER);
    /* A larger block has never been used. */
    return pooled(block) && size <= 1ul << LARGEST_POOLED_CLASS ? memset(block, 0, size) : block;
}

EXPORT void *realloc(void *old, size_t size) {
    struct header *header = pooled(old);
    int is_watched = header && header->mark == WATCHED;
    int may_stay = header && !is_fenced(header) && size && size < LARGEST_BLOCK;
    if (may_stay && size + is_watched * SHORTEST_CANARY <= capacity(header)) {
        if (is_watched)
            check_canary(header);
        header->size = size;
        if (is_watched)
            watch(header, WATCHED);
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
