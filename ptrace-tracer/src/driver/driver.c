/* Takes the place of `main`: it reads one input, hands it to a harness or to a library's functions, and exits. It is
   preloaded into a program, or built with -DHOST as a program that needs a library. The tracer fills in the plan,
   whose layout plan.rs knows too. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define OPTIONAL __attribute__((weak, visibility("default")))
#define MAX_STEPS 256
#define MAX_ARGUMENTS 16

enum status { DONE = 0, SKIPPED = 1, NO_INPUT = 2, REJECTED = 255 };
enum kind { DATA, SIZE, STRING, PATH, NUMBER, LITERAL, BUFFER, CELL, LOAD, CALL };

typedef int harness(const uint8_t *data, size_t size);
typedef int initializer(int *argc, char ***argv);
typedef uintptr_t function(uintptr_t first, ...);

struct step {
    /* A name or a literal is an offset in the plan's texts. */
    uint64_t kind, value, operand_count;
    uint8_t operands[MAX_ARGUMENTS];
};

/* Without steps there is a harness. Its functions are at these offsets in the program, or at 0 are found by name. */
union {
    char blank[32];
    struct {
        uint64_t descriptor, entry, initializer, step_count;
        struct step steps[MAX_STEPS];
        char texts[8192];
    };
} plan = {"the plan is missing"};

/* The heap checker's. It would otherwise wait for `exit` to look at the blocks. */
OPTIONAL void spandrel_check_heap(void), *spandrel_allocate_input(size_t size);

OPTIONAL void __asan_init(void), __sanitizer_purge_allocator(void), *__asan_stack_malloc_0(size_t size);
OPTIONAL extern int __asan_option_detect_stack_use_after_return;

static function *functions[MAX_STEPS];
static uint64_t taken;
static uintptr_t words[MAX_STEPS];
/* A result that is NULL, or that a skipped step would have given. */
static char is_missing[MAX_STEPS], has_skipped;
/* Our own blocks are never freed, since a function may take them over. Here they count as no leak. */
static volatile uintptr_t kept[MAX_STEPS];

/* A pointer that is left over in a register, or just below the stack, would hide a leak. */
__attribute__((noinline)) static void forget_pointers(void) {
    char dead[512];
    explicit_bzero(dead, sizeof dead);
    __asm__ volatile(".irp name, ax, cx, dx, si, di, 8, 9, 10, 11\n xor %%r\\name, %%r\\name\n .endr"
                     ::: "rax", "rcx", "rdx", "rsi", "rdi", "r8", "r9", "r10", "r11", "cc");
}

/* Destructors would add edges and time to every run, and a fuzzer runs none between two inputs either. */
static _Noreturn void finish(enum status status) {
    fflush(stdout);
    if (spandrel_check_heap) {
        spandrel_check_heap();
        forget_pointers();
    }
    _exit(status);
}

/* A block of the input's exact size, with so many zeros after it. */
__attribute__((noinline)) static char *read_input(const char *path, size_t zeros, size_t *size) {
    int file = path ? open(path, O_RDONLY) : STDIN_FILENO;
    off_t length = file < 0 ? -1 : lseek(file, 0, SEEK_END);
    char *block = NULL;
    if (length >= 0) {
        block = (spandrel_allocate_input ? spandrel_allocate_input : malloc)(length + zeros);
        if (pread(file, block, length, 0) != length)
            finish(NO_INPUT);
    } else {
        ssize_t more = 0;
        for (length = 0; (block = realloc(block, length + BUFSIZ)); length += more)
            if ((more = read(file, block + length, BUFSIZ)) <= 0)
                break;
        if (!block || more < 0)
            finish(NO_INPUT);
        char *whole = block;
        block = memcpy(malloc(length + zeros), whole, length);
        free(whole);
    }
    if (path)
        close(file);
    if (zeros)
        block[length] = 0;
    *size = length;
    return block;
}

static uintptr_t call(function *callee, const struct step *step) {
    uintptr_t a[MAX_ARGUMENTS] = {0};
    for (uint64_t index = 0; index < step->operand_count; index++)
        a[index] = words[step->operands[index]];
    return callee(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12], a[13], a[14], a[15]);
}

static int has_step(enum kind kind) {
    for (uint64_t index = 0; index < plan.step_count; index++)
        if (plan.steps[index].kind == kind)
            return 1;
    return 0;
}

/* `input` has the words of the first four kinds of step. Without it, this stops at the first of those. */
static void take_steps(const uintptr_t *input) {
    for (; taken < plan.step_count && (input || plan.steps[taken].kind > PATH); taken++) {
        const struct step *step = &plan.steps[taken];
        uintptr_t *word = &words[taken];
        for (uint64_t operand = 0; operand < step->operand_count; operand++)
            is_missing[taken] |= is_missing[step->operands[operand]];
        if (is_missing[taken]) {
            has_skipped = 1;
            continue;
        }
        switch (step->kind) {
        case NUMBER: *word = step->value; break;
        case LITERAL: *word = (uintptr_t)&plan.texts[step->value]; break;
        case BUFFER: kept[taken] = *word = (uintptr_t)calloc(1, step->value); break;
        case CELL:
            kept[taken] = *word = (uintptr_t)malloc(sizeof *word);
            *(uintptr_t *)*word = words[step->operands[0]];
            break;
        case LOAD: is_missing[taken] = !(*word = *(uintptr_t *)words[step->operands[0]]); break;
        case CALL: is_missing[taken] = !(*word = call(functions[taken], step)); break;
        default: kept[taken] = *word = input[step->kind];
        }
    }
}

static enum status make_calls(const char *path) {
    size_t size = 0;
    int has_data = has_step(DATA), has_string = has_step(STRING);
    char *data = has_data || has_string || has_step(SIZE) ? read_input(path, !has_data, &size) : NULL, *string = data;
    if (has_data && has_string)
        (string = memcpy(malloc(size + 1), data, size))[size] = 0;
    if (!has_data && !has_string)
        free(data);
    take_steps((uintptr_t[]){(uintptr_t)data, size, (uintptr_t)string, (uintptr_t)(path ? path : "/dev/stdin")});
    /* What the calls have returned and not released is a leak. */
    explicit_bzero(words, plan.step_count * sizeof *words);
    return has_skipped ? SKIPPED : DONE;
}

/* All that depends on the input. The tracer carves whole runs here. */
__attribute__((noinline, used)) _Noreturn void deliver(const char *path, harness *entry) {
    if (!entry)
        finish(make_calls(path));
    size_t size;
    kept[0] = (uintptr_t)read_input(path, 0, &size);
    finish(entry((uint8_t *)kept[0], size) == -1 ? REJECTED : DONE);
}

/* What an allocator does before the snapshot is not done again in every run. The C library's would move the break. */
static void warm_up_heap(void) {
    enum { ROOM = 4 << 20, UNMAPPED_BLOCK = 100 << 10 };
    mallopt(M_TOP_PAD, ROOM);
    mallopt(M_TRIM_THRESHOLD, 2 * ROOM);
    void *volatile blocks[] = {malloc(UNMAPPED_BLOCK), malloc(UNMAPPED_BLOCK)};
    free(blocks[1]);
    free(blocks[0]);
}

/* AddressSanitizer's maps memory for each size of block when that is first asked for, and so it does for frames. */
static void warm_up_sanitizer(void) {
    enum { BLOCKS = 4, LARGEST_CLASS = 128 << 10 };
    for (size_t size = 16; size <= LARGEST_CLASS; size += size < 256 ? 16 : size / 8) {
        void *volatile blocks[BLOCKS];
        for (int index = 0; index < BLOCKS; index++)
            blocks[index] = malloc(size);
        for (int index = 0; index < BLOCKS; index++)
            free(blocks[index]);
    }
    __sanitizer_purge_allocator();
    if (&__asan_option_detect_stack_use_after_return && __asan_option_detect_stack_use_after_return)
        __asan_stack_malloc_0(1);
}

static void *find(uint64_t offset, const char *name) {
    return offset ? (void *)(_r_debug.r_map->l_addr + offset) : dlsym(RTLD_DEFAULT, name);
}

/* See `subject::input_argument`. */
static const char *input_path(int argc, char **argv) {
    const char *path = NULL;
    for (int index = 1; index < argc && strcmp(argv[index], "-ignore_remaining_args=1"); index++)
        path = argv[index][0] == '-' ? path : argv[index];
    return path;
}

static _Noreturn void drive(int argc, char **argv) {
    harness *entry = NULL;
    for (uint64_t index = 0; index < plan.step_count; index++)
        if (plan.steps[index].kind == CALL)
            functions[index] = find(0, &plan.texts[plan.steps[index].value]);
    if (!plan.step_count) {
        initializer *initialize = find(plan.initializer, "LLVMFuzzerInitialize");
        entry = find(plan.entry, "LLVMFuzzerTestOneInput");
        /* The message for a missing initializer is a heap block. */
        while (dlerror()) {}
        if (initialize)
            initialize(&argc, &argv);
    }
    take_steps(NULL);
    if (__asan_init && __sanitizer_purge_allocator)
        warm_up_sanitizer();
    else if (!spandrel_check_heap)
        warm_up_heap();
    deliver(input_path(argc, argv), entry);
}

#ifdef HOST

/* What a library that was built with -fsanitize=fuzzer-no-link expects of libFuzzer. */
#define IGNORED(name) EXPORT void __sanitizer_cov_##name(void) {}
IGNORED(8bit_counters_init) IGNORED(pcs_init) IGNORED(trace_pc_guard_init) IGNORED(trace_pc_guard) IGNORED(trace_pc)
IGNORED(trace_pc_indir) IGNORED(trace_switch) IGNORED(trace_gep) IGNORED(trace_div4) IGNORED(trace_div8)
IGNORED(trace_cmp1) IGNORED(trace_cmp2) IGNORED(trace_cmp4) IGNORED(trace_cmp8)
IGNORED(trace_const_cmp1) IGNORED(trace_const_cmp2) IGNORED(trace_const_cmp4) IGNORED(trace_const_cmp8)
EXPORT __thread uintptr_t __sancov_lowest_stack;
EXPORT size_t LLVMFuzzerMutate(uint8_t *data, size_t size) {
    (void)data;
    return size;
}

int main(int argc, char **argv) {
    drive(argc, argv);
}

#else

__attribute__((constructor)) static void close_own_file(void) {
    if (plan.descriptor)
        close(plan.descriptor);
}

/* The programs that a harness starts must keep their `main`. The tracer has put us last. */
static int main_in_its_place(int argc, char **argv) {
    char *list = getenv("LD_PRELOAD"), *last = list ? strrchr(list, ':') : NULL;
    Dl_info own;
    if (last && dladdr(&plan, &own) && !strcmp(last + 1, own.dli_fname))
        *last = 0;
    drive(argc, argv);
}

EXPORT int __libc_start_main(void *main, int argc, char **argv, void *init, void *fini, void *loader_fini, void *stack) {
    (void)main;
    __typeof__(__libc_start_main) *start = dlsym(RTLD_NEXT, "__libc_start_main");
    return start(main_in_its_place, argc, argv, init, fini, loader_fini, stack);
}

#endif
