#include "host/adapters/layer/progress.h"

/*
 * A turn of the library's costs several of Weir's, and delays a message that comes meanwhile. That
 * no longer shows in a wait that is long already.
 */
enum { TURNS_PER_LIBRARY = 512, TURNS_IN_LONG_WAIT = 16, LONG_WAIT_TURNS = 2048 };

struct progress progress = {.batch = {{.size = sizeof *progress.batch}}};

ASIDE void progress_give_way(unsigned waited)
{
    const bool is_due = progress.turns_to_library <= 0;
    if (is_due)
        progress.turns_to_library =
            waited < LONG_WAIT_TURNS ? TURNS_PER_LIBRARY : TURNS_IN_LONG_WAIT;
    layer_leave();
    if (is_due)
        library_progress();
    layer_enter();
}
