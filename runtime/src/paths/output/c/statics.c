/* C cannot name a static variable of a function or of another file, so it is looked up in this program's symbols.
 * `file_` is NULL for this file. gcc names those of functions NAME.NUMBER, which `rank_` tells apart by address. */
extern int path_open(const char *, int, ...) __asm__("open");
extern int path_close(int) __asm__("close");
extern long path_lseek(int, long, int) __asm__("lseek");
extern char *path_map_file(void *, unsigned long, int, int, int, long) __asm__("mmap");
struct path_section { unsigned name_, type_; unsigned long flags_, at_, start_, size_; unsigned link_, rest_[5]; };
struct path_symbol { unsigned name_; unsigned char info_, rest_[3]; unsigned long at_, size_; };
static volatile char path_anchor;

static void *path_static(const char *file_, const char *name_, const char *full_, unsigned long size_, int rank_) {
    static const char *elf_;
    const struct path_section *sections_, *table_;
    const struct path_symbol *first_, *end_, *it_, *unit_ = 0, *from_ = 0;
    unsigned long bias_ = 0, least_ = 0, found_ = 0, length_ = __builtin_strlen(name_);
    const char *names_;
    if (!elf_) {
        int self_ = path_open("/proc/self/exe", 0);
        elf_ = path_map_file(0, (unsigned long)path_lseek(self_, 0, 2), 1, 2, self_, 0);
        path_close(self_);
    }
    sections_ = (const void *)(elf_ + *(const unsigned long *)(const void *)(elf_ + 40));
    for (table_ = sections_; table_->type_ != 2;)
        if (++table_ == sections_ + *(const unsigned short *)(const void *)(elf_ + 60)) return 0;
    first_ = (const void *)(elf_ + table_->start_), end_ = first_ + table_->size_ / sizeof *first_;
    names_ = elf_ + sections_[table_->link_].start_;
    for (it_ = first_; it_ < end_; it_++) {
        const char *own_ = names_ + it_->name_;
        int is_anchor_ = !__builtin_strcmp(own_, "path_anchor");
        if (it_->info_ == 4) unit_ = it_;
        if (is_anchor_) bias_ = (unsigned long)&path_anchor - it_->at_;
        if (file_ ? unit_ == it_ && !__builtin_strcmp(own_, file_) : is_anchor_) from_ = unit_;
    }
    for (; from_ && rank_ >= 0; rank_--, least_ = found_) {
        for (found_ = 0, it_ = from_ + 1; it_ < end_ && it_->info_ != 4; it_++) {
            const char *own_ = names_ + it_->name_;
            if (it_->size_ != size_) continue;
            if (!__builtin_strcmp(own_, full_)) return (void *)(bias_ + it_->at_);
            if (__builtin_strncmp(own_, name_, length_) || own_[length_] != '.' || it_->at_ <= least_) continue;
            if (!found_ || it_->at_ < found_) found_ = it_->at_;
        }
        if (!found_) return 0;
    }
    return found_ ? (void *)(bias_ + found_) : 0;
}
