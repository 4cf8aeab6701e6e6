#include "host/trace/clock.h"

struct reading {
    uint64_t ticks, ns;
};

/* Of several tries, the one that was interrupted least. */
static struct reading read_both(void)
{
    struct reading best = {0};
    uint64_t narrowest = UINT64_MAX;
    for (int attempt = 0; attempt < 8; attempt++) {
        const uint64_t before = now_ns(), ticks = quick_clock_ticks(), width = now_ns() - before;
        if (width < narrowest) {
            narrowest = width;
            best = (struct reading){ticks, before + width / 2};
        }
    }
    return best;
}

void quick_clock_start(struct quick_clock *clock)
{
    const struct reading first = read_both();
    struct reading last;
    do
        last = read_both();
    while (last.ns - first.ns < MILLISECOND / 2);
    const double ticks = (double)larger(last.ticks - first.ticks, 1);
    clock->origin = last.ticks;
    clock->scale = (uint64_t)((double)(last.ns - first.ns) / ticks * 0x1p32);
}
