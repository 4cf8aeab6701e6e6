#include "host/rma/checked.h"

ASIDE void window_define_memory(const struct weir_window *window)
{
    checker_define_all(window->region.base, window->region.base ? window->region.length : 0);
    const struct attached *attached = window->region.attached;
    for (size_t i = 0; attached && i < attached->count; i++)
        checker_define_all((const void *)(uintptr_t)attached->entries[i].base,
                           attached->entries[i].end - attached->entries[i].base);
    for (uint32_t rank = 0; window->flavor == WEIR_SHARED && rank < window->ranks; rank++)
        checker_define_all((const void *)window->members[rank].memory,
                           window->members[rank].length);
}
