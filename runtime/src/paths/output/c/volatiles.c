/* Plays the part of the hardware. The page of the next volatile access is protected, so that the access stops here
 * first. A read is then given its value. A write is made as a single step, and compared afterwards. */
enum { PATH_IS_DONE, PATH_READS, PATH_WRITES };
struct path_access { int kind_; unsigned size_; unsigned long value_; void *at_; int hidden_; };
struct path_action { void (*handler_)(int, char *, char *); unsigned long mask_[16]; int flags_; void *unused_; };
extern int path_sigaction(int, const struct path_action *, struct path_action *) __asm__("sigaction");
static char *path_hidden(int number_);

#define PATH_QUIET __attribute__((no_profile_instrument_function, no_sanitize_address))

/* On a page of its own, which is never protected. */
static struct {
    const struct path_access *next_;
    char *at_;
    int is_on_, is_due_, is_wrong_;
    struct path_action old_[2];
} __attribute__((aligned(4096))) path_bus;

/* The C library is reached through a table that may be protected. */
PATH_QUIET static void path_syscall(long number_, const char *at_, long access_) {
    register long flags_ __asm__("r10") = 0x100022, file_ __asm__("r8") = -1, offset_ __asm__("r9") = 0;
    __asm__ volatile("syscall" : "+a"(number_)
                     : "D"((unsigned long)at_ & ~4095ul), "S"(4096l), "d"(access_), "r"(flags_), "r"(file_), "r"(offset_)
                     : "rcx", "r11", "memory");
}

PATH_QUIET static void path_protect(long access_) {
    if (path_bus.at_) path_syscall(10, path_bus.at_, access_);
}

PATH_QUIET static void path_await(const struct path_access *next_) {
    path_bus.next_ = next_;
    path_bus.at_ = next_->hidden_ ? path_hidden(next_->hidden_) + (unsigned long)next_->at_ : next_->at_;
}

PATH_QUIET static void path_trapped(int signal_, char *details_, char *context_) {
    unsigned long *registers_ = (void *)(context_ + 40), address_ = *(unsigned long *)(void *)(details_ + 16);
    const struct path_access *next_ = path_bus.next_;
    unsigned at_;
    path_protect(3);
    if (signal_ == 5 && registers_[17] & 0x100) { /* SIGTRAP, with the trap flag: the step is made */
        registers_[17] &= ~0x100ul;
        for (at_ = 0; path_bus.is_due_ && next_->kind_ == PATH_WRITES && at_ < next_->size_; at_++)
            path_bus.is_wrong_ |= path_bus.at_[at_] != (char)(next_->value_ >> 8 * at_) && (void *)next_->value_ != NOT_NULL;
        if (path_bus.is_due_) path_await(next_ + 1);
        path_protect(0);
    } else if (signal_ == 11 && path_bus.at_ && (address_ ^ (unsigned long)path_bus.at_) < 4096) {
        path_bus.is_due_ = address_ - (unsigned long)path_bus.at_ < next_->size_ &&
                           next_->kind_ == (registers_[19] & 2 ? PATH_WRITES : PATH_READS);
        for (at_ = 0; path_bus.is_due_ && next_->kind_ == PATH_READS && at_ < next_->size_; at_++)
            path_bus.at_[at_] = (char)(next_->value_ >> 8 * at_);
        registers_[17] |= 0x100;
    } else { /* a real crash, which happens again */
        path_sigaction(signal_, &path_bus.old_[signal_ == 11], 0);
    }
}

static void path_start_bus(const struct path_access *accesses_) {
    struct path_action action_ = {path_trapped, {0}, 4, 0};
    const struct path_access *it_;
    if (!accesses_) return;
    for (it_ = accesses_; it_->kind_ != PATH_IS_DONE; it_++)
        if (!it_->hidden_ && (unsigned long)it_->at_ >> 32 == 0) path_syscall(9, it_->at_, 3);
    path_sigaction(5, &action_, &path_bus.old_[0]);
    path_sigaction(11, &action_, &path_bus.old_[1]);
    path_bus.is_on_ = 1, path_bus.is_wrong_ = 0;
    path_await(accesses_);
    path_protect(0);
}

/* Whether all accesses were made as recorded. */
static int path_stop_bus(void) {
    if (!path_bus.is_on_) return 1;
    path_protect(3);
    path_bus.is_on_ = 0, path_bus.at_ = 0;
    path_sigaction(5, &path_bus.old_[0], 0);
    path_sigaction(11, &path_bus.old_[1], 0);
    return path_bus.next_->kind_ == PATH_IS_DONE && !path_bus.is_wrong_;
}
