/* Leaving through exit() lets gcov keep its counts. */
static void path_crashed(int number) {
    (void)number;
    path_exit(PATH_CRASHED);
}

/* In a process of its own, a test starts from the program's first state, and may crash or exit. */
static void path_run_apart(struct path_test *row_) {
    int status_ = 0, child_ = path_fork();
    if (child_ == 0) {
        int number_;
        for (number_ = 4; number_ <= 11; number_++) path_signal(number_, path_crashed); /* SIGILL to SIGSEGV */
        /* It may do anything then, also loop for ever. */
        if ((path_is_undefined = row_->ending == PATH_IS_UNDEFINED)) path_signal(14, path_crashed), path_alarm(1);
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
        path_name = row_->name;
        path_failed = 0;
        path_clear_stack();
        if (PATH_KEEPS_STATE || row_->ending != PATH_RETURNS) path_run_apart(row_);
        else path_run(row_);
        failures_ += path_failed != 0;
    }
    path_dprintf(1, "%lu of %lu tests behave as recorded\n", path_number - failures_, path_number);
    return failures_ != 0;
}
