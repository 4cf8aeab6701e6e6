#include "host/adapters/ompi/turns.h"

#include <sched.h>

enum { POLLS_IN_COMPANY = 256 };

struct turns turns;

ASIDE bool turn_take_late(struct turn *turn)
{
    if (turn->polls == POLLS_IN_SHORT_WAIT) {
        turn->polls++;
        atomic_fetch_add_explicit(&turns.long_waits, 1, memory_order_relaxed);
    }
    const void *newcomer = atomic_load_explicit(&turns.newcomer, memory_order_relaxed);
    const bool another_polls = newcomer && newcomer != this_thread();
    if (another_polls)
        atomic_store_explicit(&turns.newcomer, NULL, memory_order_relaxed);
    if (another_polls || atomic_load_explicit(&turns.long_waits, memory_order_relaxed) > 1)
        turn->company = POLLS_IN_COMPANY;
    if (turn->company) {
        turn->company--;
        sched_yield();
    }
    return !another_polls;
}
