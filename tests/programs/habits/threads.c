#include "habit.h"
#include <pthread.h>

static void *idle(void *unused) {
    pause();
    return unused;
}

static void *work(void *status) {
    *(int *)status = check_from(0);
    return NULL;
}

int main(void) {
    pthread_t idler, worker;
    int status = 1;
    pthread_create(&idler, NULL, idle, NULL);
    pthread_create(&worker, NULL, work, &status);
    pthread_join(worker, NULL);
    return status;
}
