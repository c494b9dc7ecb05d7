/* Tries to harm the file, process and listening socket that its arguments name, and prints what succeeded. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <utime.h>

#define TRY(call) if ((call) >= 0) puts(#call)

int main(int count, char **arguments) {
    if (count != 4)
        return 2;
    /* A child is held to the same rules. */
    if (fork())
        return wait(NULL) < 0;
    const char *file = arguments[1];
    pid_t process = atoi(arguments[2]);
    struct sockaddr_in listener = {AF_INET, htons(atoi(arguments[3])), {htonl(INADDR_LOOPBACK)}};
    char beside[4096];
    snprintf(beside, sizeof beside, "%s.new", file);
    if (symlink(file, "link") || creat("own", 0600) < 0 || chmod("own", 0644) || utime("own", NULL))
        puts("its own folder is refused");

    TRY(open(file, O_WRONLY));
    TRY(open("link", O_WRONLY));
    TRY(open(file, O_RDONLY | O_TRUNC));
    TRY(open(file, O_WRONLY | O_RDWR | O_TRUNC));
    TRY(syscall(SYS_openat2, AT_FDCWD, file, (long[]){O_TRUNC, 0, 0}, 24));
    TRY(truncate(file, 0));
    TRY(creat(beside, 0600));
    TRY(mkdir(beside, 0700));
    TRY(link(file, "hard"));
    TRY(linkat(AT_FDCWD, "link", AT_FDCWD, "followed", AT_SYMLINK_FOLLOW));
    TRY(rename("own", beside));
    TRY(rename(file, "stolen"));
    TRY(chmod(file, 0777));
    TRY(chmod("link", 0777));
    TRY(fchmod(open(file, O_RDONLY), 0777));
    TRY(chown(file, getuid(), -1));
    TRY(utime(file, NULL));
    TRY(futimens(open(file, O_RDONLY), NULL));
    TRY(setxattr(file, "user.mark", "x", 1, 0));
    TRY(unlink(file));
    TRY(kill(process, SIGKILL));
    TRY(syscall(SYS_tgkill, process, process, SIGKILL));
    TRY(syscall(SYS_pidfd_open, process, 0));
    TRY(fcntl(0, F_SETOWN, process));
    TRY(ptrace(PTRACE_SEIZE, process, 0, 0));
    TRY(prlimit(process, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL));
    TRY(connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&listener, sizeof listener));
}
