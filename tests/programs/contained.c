/* Runs a command as a default Docker container would, and without privileges: no fixed addresses, no namespaces. */
#define _GNU_SOURCE
#include <errno.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NOBODY 65534
#define NAMESPACES (CLONE_NEWNS | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define FAIL(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error)
#define REFUSE(call, error) LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 1), FAIL(error)
#define REFUSE_FLAGS(call, flags) \
    LOAD(nr), BPF_JUMP(BPF_JMP | BPF_JEQ, call, 0, 3), LOAD(args[0]), BPF_JUMP(BPF_JMP | BPF_JSET, flags, 0, 1), FAIL(EPERM)

int main(int count, char **arguments) {
    struct sock_filter steps[] = {
        REFUSE(SYS_unshare, EPERM),
        REFUSE(SYS_setns, EPERM),
        REFUSE(SYS_pidfd_getfd, EPERM),
        REFUSE(SYS_clone3, ENOSYS),
        REFUSE_FLAGS(SYS_clone, NAMESPACES),
        REFUSE_FLAGS(SYS_personality, ADDR_NO_RANDOMIZE),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    int is_privileged = getuid() == 0 && (setgroups(0, NULL) || setgid(NOBODY) || setuid(NOBODY));
    if (count > 1 && !is_privileged && !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
        !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter))
        execv(arguments[1], arguments + 1);
    perror("contained");
    return 125;
}
