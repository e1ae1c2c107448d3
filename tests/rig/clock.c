/* Preloaded, it shifts the wall clock by as many seconds as the link $CLOCK_SHIFT points to. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
    int status = real(clock, now);
    char seconds[24] = "";
    const char *link = clock == CLOCK_REALTIME ? getenv("CLOCK_SHIFT") : NULL;
    if (link && readlink(link, seconds, sizeof seconds - 1) > 0) now->tv_sec += atol(seconds);
    return status;
}
