/* A time() that counts milliseconds. */
#include <time.h>

time_t time(time_t *result)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    const time_t count = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (result)
        *result = count;
    return count;
}
