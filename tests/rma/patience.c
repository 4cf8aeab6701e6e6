/* Apart from the cases, because the library's own headers and the rig's use the same names. */
#include "tests/rma/patience.h"

#include "host/rma/window.h"

void set_patience(weir_window *window, uint64_t nanoseconds)
{
    window->region.rma->patience = nanoseconds;
}
