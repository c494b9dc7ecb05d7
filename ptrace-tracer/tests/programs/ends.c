/* Ends in the way that its argument names. */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char block[1 << 20];
static jmp_buf recovery;
static volatile long turns;

__attribute__((noipa)) void fault(volatile int *pointer) {
    *pointer = 1;
}

__attribute__((noipa)) void spin(void) {
    for (;;) turns++;
}

__attribute__((noipa)) int recurse(volatile int depth) {
    return depth < 0 ? 0 : recurse(depth + 1) + depth;
}

static void *idle(void *nothing) {
    for (;;) pause();
}

static void *watch(void *nothing) {
    while (turns < 2000000000) usleep(50000);
    _exit(7);
}

static void leave(int signal) { _exit(7); }
static void give_up(int signal) { abort(); }
static void kill_self(int signal) { kill(getpid(), SIGKILL); }
static void recover(int signal) { longjmp(recovery, 1); }

static void handle_on_own_stack(void (*handler)(int)) {
    sigaltstack(&(stack_t){.ss_sp = block, .ss_size = sizeof block}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK | SA_NODEFER}, NULL);
}

int main(int count, char **arguments) {
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_t thread;
    int ends[2];
    const char *way = arguments[count - 1];
    if (!strcmp(way, "fault")) fault((int *)16);
    if (!strcmp(way, "abort")) abort();
    if (!strcmp(way, "recurse")) recurse(0);
    if (!strcmp(way, "spin")) spin();
    if (!strcmp(way, "idle")) pause();
    if (!strcmp(way, "poll")) for (pipe(ends);;) poll(&(struct pollfd){ends[0], POLLIN}, 1, 5);
    if (!strcmp(way, "join")) pthread_create(&thread, NULL, idle, NULL), pthread_join(thread, NULL);
    if (!strcmp(way, "wake")) signal(SIGALRM, leave), ualarm(100000, 0), pause();
    if (!strcmp(way, "nap")) poll(&(struct pollfd){-1}, 1, 100), fault((int *)16);
    if (!strcmp(way, "lock")) pthread_create(&thread, NULL, idle, NULL), pthread_mutex_lock(&lock), pthread_mutex_lock(&lock);
    if (!strcmp(way, "block")) pipe(ends), read(ends[0], block, 1);
    if (!strcmp(way, "watchdog")) signal(SIGALRM, leave), ualarm(20000, 0), spin();
    if (!strcmp(way, "watching thread")) pthread_create(&thread, NULL, watch, NULL), spin();
    if (!strcmp(way, "alarm")) ualarm(20000, 0), spin();
    if (!strcmp(way, "handle")) signal(SIGSEGV, leave), fault((int *)16);
    if (!strcmp(way, "handle aside")) handle_on_own_stack(give_up), fault((int *)16);
    if (!strcmp(way, "handle by kill")) signal(SIGSEGV, kill_self), fault((int *)16);
    if (!strcmp(way, "handle by waiting")) signal(SIGSEGV, (void (*)(int))idle), fault((int *)16);
    if (!strcmp(way, "survive") && !setjmp(recovery)) signal(SIGSEGV, recover), fault((int *)16);
    if (!strcmp(way, "stop")) raise(SIGSTOP);
    if (!strcmp(way, "terminate")) kill(0, SIGTERM);
    if (!strcmp(way, "realtime")) raise(SIGRTMIN + 1);
    if (!strcmp(way, "allocate")) *(volatile char *)malloc(3L << 30) = 1;
    while (!strcmp(way, "ask")) getpid();
    while (!strcmp(way, "doze")) sleep(1);
    while (!strcmp(way, "print")) fwrite(block, sizeof block, 1, stdout);
    while (!strcmp(way, "write")) write(open("file", O_WRONLY | O_CREAT | O_APPEND, 0600), block, sizeof block);
    while (!strcmp(way, "fork")) if (fork() == 0) pause();
    return 7;
}
