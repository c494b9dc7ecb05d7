
/* C cannot replace a function that is already defined, so its first instruction becomes a jump to the stub. */
extern int path_mprotect(void *, unsigned long, int) __asm__("mprotect");
static void path_redirect(unsigned long from_, unsigned long to_) {
    int distance_ = (int)(to_ - from_ - 5);
    if (from_ == to_) return;
    ASSERT(path_mprotect((void *)(from_ & ~4095ul), (from_ & 4095) + 5, 7) == 0);
    *(unsigned char *)from_ = 0xe9;
    __builtin_memcpy((char *)from_ + 1, &distance_, 4);
}
