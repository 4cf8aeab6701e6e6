/* Slips that stock MPI libraries forgive, and so the plug-ins do too. */
#ifndef WEIR_PLUGIN_LENIENCY_H
#define WEIR_PLUGIN_LENIENCY_H

#include <stdbool.h>
#include <weir.h>

/*
 * Whether a failed send counts as done. A short message that its peer never received before it
 * closed succeeds in every MPI library, and programs lean on that.
 */
static inline bool send_may_be_dropped(int status, size_t length, uint32_t flags)
{
    return status == WEIR_ECLOSED && length <= WEIR_INJECT_SIZE && !(flags & WEIR_SYNCHRONOUS);
}

/* Programs also lean on a short standard send completing before its receive is posted. */
static inline uint32_t send_buffering(size_t length, uint32_t flags)
{
    return !(flags & (WEIR_INJECT | WEIR_SYNCHRONOUS)) && length <= WEIR_INJECT_SIZE ? WEIR_BUFFERED
                                                                                     : 0;
}

#endif
