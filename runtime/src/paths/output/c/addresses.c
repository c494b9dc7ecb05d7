/* An address among numbers was another when the test was made. Any but NULL may stand in its place. */
#define SAME_NUMBER(actual, expected) ((actual) == (expected) || IS_ADDRESS(expected))

__attribute__((unused)) static void path_adopt_addresses(char *expected_, const char *actual_, unsigned long size_) {
    unsigned long at_, was_, is_;
    for (at_ = 0; at_ + 8 <= size_; at_++) {
        __builtin_memcpy(&was_, expected_ + at_, 8);
        __builtin_memcpy(&is_, actual_ + at_, 8);
        if (was_ == is_ || !is_ || !IS_ADDRESS(was_)) continue;
        __builtin_memcpy(expected_ + at_, &is_, 8);
        at_ += 7;
    }
}
