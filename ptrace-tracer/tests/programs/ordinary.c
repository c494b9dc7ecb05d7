/* Does the everyday thing that its argument names, and exits with 0 if that went as it does outside. */
#define _GNU_SOURCE
#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <pthread.h>
#include <pty.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MILLISECOND 1000000L
#define NOBODY 65534

static void await_child(void) {
    int status;
    assert(wait(&status) > 0 && status == 0);
}

static long now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

static struct timespec at(long time) { return (struct timespec){time / 1000000000L, time % 1000000000L}; }

static void posix_memory(void) {
    char name[32];
    sprintf(name, "/ordinary-%d", getpid());
    int file = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
    sem_t *done = sem_open(name, O_CREAT | O_EXCL, 0600, 0);
    assert(file >= 0 && done != SEM_FAILED && ftruncate(file, 4096) == 0);
    if (!fork()) {
        *(char *)mmap(0, 4096, PROT_WRITE, MAP_SHARED, shm_open(name, O_RDWR, 0), 0) = 'x';
        _exit(sem_post(done));
    }
    assert(sem_wait(done) == 0 && *(char *)mmap(0, 4096, PROT_READ, MAP_SHARED, file, 0) == 'x');
    assert(shm_unlink(name) == 0 && sem_unlink(name) == 0 && shm_open(name, O_RDWR, 0) < 0 && errno == ENOENT);
}

static void system_v_memory(void) {
    key_t key = getpid();
    int id = shmget(key, 5000, IPC_CREAT | IPC_EXCL | 0600);
    assert(id >= 0);
    if (!fork()) {
        strcpy(shmat(shmget(key, 0, 0), 0, 0), "shared");
        _exit(0);
    }
    await_child();
    struct shmid_ds status;
    char *memory = shmat(id, 0, 0);
    assert(shmctl(id, IPC_STAT, &status) == 0 && status.shm_segsz == 5000 && shmctl(id, IPC_RMID, 0) == 0);
    assert(!strcmp(memory, "shared") && shmdt(memory) == 0 && shmget(key, 0, 0) < 0);
}

static void terminals(void) {
    int near, far;
    char line[8] = {0};
    struct termios modes;
    assert(openpty(&near, &far, 0, 0, &(struct winsize){24, 80}) == 0 && far == near + 1 && isatty(far));
    assert(tcgetattr(far, &modes) == 0 && (cfmakeraw(&modes), tcsetattr(far, TCSANOW, &modes) == 0));
    assert(write(near, "a", 1) == 1 && read(far, line, 1) == 1 && line[0] == 'a');
    assert((near = posix_openpt(O_RDWR | O_NOCTTY)) >= 0 && grantpt(near) == 0 && unlockpt(near) == 0);
    assert(isatty(open(ptsname(near), O_RDWR | O_NOCTTY)));
    if (!forkpty(&near, 0, 0, 0))
        _exit(write(1, "b", 1) != 1);
    assert(read(near, line, 1) == 1 && line[0] == 'b');
    await_child();
}

static sem_t fired;
static void post(union sigval unused) { sem_post(&fired); }
static void ignore(int unused) {}

static void timers(void) {
    long count, deadline = now(CLOCK_MONOTONIC) + 20 * MILLISECOND;
    int file = timerfd_create(CLOCK_MONOTONIC, 0);
    assert(timerfd_settime(file, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = at(deadline)}, 0) == 0);
    assert(read(file, &count, 8) == 8 && now(CLOCK_MONOTONIC) >= deadline);

    deadline = now(CLOCK_MONOTONIC) + 20 * MILLISECOND;
    assert(poll(&(struct pollfd){file, POLLIN}, 1, 10) == 0);
    assert(epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 10) == 0 && now(CLOCK_MONOTONIC) >= deadline);

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, 0);
    ualarm(20000, 20000);
    deadline = now(CLOCK_REALTIME) + 3600000 * MILLISECOND;
    struct timespec late = at(deadline);
    sem_init(&fired, 0, 0);
    assert(sleep(3600) > 0 && sem_timedwait(&fired, &late) < 0 && errno == EINTR && now(CLOCK_REALTIME) < deadline);
    ualarm(0, 0);

    timer_t timer;
    struct itimerspec left;
    timer_create(CLOCK_REALTIME, &(struct sigevent){.sigev_notify = SIGEV_THREAD, .sigev_notify_function = post}, &timer);
    assert(timer_settime(timer, TIMER_ABSTIME, &(struct itimerspec){.it_value = late}, 0) == 0);
    assert(timer_gettime(timer, &left) == 0 && left.it_value.tv_sec > 3000 && left.it_value.tv_sec <= 3600);
    assert(timer_settime(timer, 0, &(struct itimerspec){.it_value = at(MILLISECOND)}, 0) == 0 && sem_wait(&fired) == 0);
}

static pthread_mutex_t lock;
static volatile int total;

static void *add(void *unused) {
    for (int turn = 0; turn < 100; turn++) {
        assert(pthread_mutex_lock(&lock) == 0);
        int before = total;
        sched_yield();
        total = before + 1;
        assert(pthread_mutex_unlock(&lock) == 0);
    }
    return 0;
}

static void *give_up(void *unused) {
    struct timespec soon = at(now(CLOCK_REALTIME) + MILLISECOND);
    assert(pthread_mutex_trylock(&lock) == EBUSY && pthread_mutex_timedlock(&lock, &soon) == ETIMEDOUT);
    return 0;
}

static void priority_locks(void) {
    pthread_mutexattr_t kind;
    pthread_t threads[4];
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setprotocol(&kind, PTHREAD_PRIO_INHERIT);
    assert(pthread_mutex_init(&lock, &kind) == 0 && pthread_mutex_lock(&lock) == 0);
    for (int index = 0; index < 4; index++)
        pthread_create(&threads[index], 0, index ? add : give_up, 0);
    pthread_join(threads[0], 0);
    assert(total == 0 && pthread_mutex_unlock(&lock) == 0);
    for (int index = 1; index < 4; index++)
        pthread_join(threads[index], 0);
    assert(total == 300);
}

static void privileges(void) {
    if (geteuid() != 0)
        return assert(setuid(0) < 0 && chroot(".") < 0);
    char folder[8];
    gid_t groups[2] = {NOBODY};
    assert(mkdir("jail", 0777) == 0 && creat("jail/inside", 0644) >= 0 && chown("jail", NOBODY, NOBODY) == 0);
    assert(chroot("jail") == 0 && chdir("/") == 0 && !strcmp(getcwd(folder, sizeof folder), "/"));
    assert(access("/inside", F_OK) == 0 && access("/usr", F_OK) < 0);
    assert(seteuid(NOBODY) == 0 && geteuid() == NOBODY && getuid() == 0 && seteuid(0) == 0);
    assert(setgroups(1, groups) == 0 && setgid(NOBODY) == 0 && setuid(NOBODY) == 0);
    if (fork())
        return await_child();
    assert(getuid() == NOBODY && getegid() == NOBODY && getgroups(2, groups) == 1 && setuid(0) < 0 && setgid(0) < 0);
}

static void *rest(void *unused) { return (void *)(long)pause(); }

static void own_threads(void) {
    pthread_t thread;
    char name[64];
    pthread_create(&thread, 0, rest, 0);
    assert(pthread_setname_np(thread, "a long name") == 0 && pthread_setname_np(thread, "rests") == 0);
    assert(pthread_getname_np(thread, name, sizeof name) == 0 && !strcmp(name, "rests"));
    sprintf(name, "/proc/%d/task/%d/stat", getpid(), gettid());
    assert(open(name, O_RDONLY) >= 0);
    int listed = 0, own = 0;
    DIR *folder = opendir("/proc/self/task");
    for (struct dirent *entry; (entry = readdir(folder));) {
        assert(openat(dirfd(folder), entry->d_name, O_RDONLY) >= 0);
        listed += atoi(entry->d_name) != 0;
        own += atoi(entry->d_name) == gettid();
    }
    assert(listed == 2 && own == 1);
}

static void messages(void) {
    int ends[2];
    char message[8];
    assert(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0 && send(ends[0], "ab", 2, 0) == 2 && send(ends[0], "c", 1, 0) == 1);
    assert(recv(ends[1], message, sizeof message, 0) == 2 && write(open("/dev/zero", O_RDWR), "x", 1) == 1);
}

static void moves(void) {
    assert(mkdir("a", 0700) == 0 && mkdir("b", 0700) == 0 && creat("a/file", 0600) >= 0);
    assert(rename("a/file", "moved") == 0 && link("moved", "b/linked") == 0 && rename("b/", "a/b") == 0);
    assert(renameat2(AT_FDCWD, "moved", open("a", O_RDONLY), "b/linked", RENAME_NOREPLACE) < 0 && errno == EEXIST);
    char whole[256];
    assert(rename("moved", strcat(getcwd(whole, 200), "/a/far")) == 0 && rename(whole, "moved") == 0);
    assert(access("a/b/linked", F_OK) == 0 && access("a/file", F_OK) < 0);
}

int main(int count, char **arguments) {
#define TRY(thing) if (count == 2 && !strcmp(arguments[1], #thing)) return thing(), 0
    TRY(posix_memory);
    TRY(system_v_memory);
    TRY(terminals);
    TRY(timers);
    TRY(priority_locks);
    TRY(privileges);
    TRY(own_threads);
    TRY(messages);
    TRY(moves);
    return 2;
}
