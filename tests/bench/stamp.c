/* The command of the hand-off benchmarks: `stamp LOG MILLISECONDS` appends when it began and ended.
   It is in C so that as little as possible comes before its first line. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static long long now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int count, char **arguments) {
    long long began = now();
    if (count != 3) return 2;
    int log = open(arguments[1], O_WRONLY | O_CREAT | O_APPEND, 0600);
    usleep(atoi(arguments[2]) * 1000);
    return dprintf(log, "%lld %lld\n", began, now()) < 0;
}
