#include "habit.h"
#include <poll.h>
#include <sys/select.h>

int main(void) {
    sleep(100);
    usleep(500000);
    poll(NULL, 0, 100000);
    select(0, NULL, NULL, NULL, &(struct timeval){.tv_sec = 100});
    return check_from(0);
}
