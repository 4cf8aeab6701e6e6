#include "dpu/notes.h"

#include <errno.h>
#include <rte_ring.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"

struct note {
    void (*call)(void *argument);
    void *argument;
};

int notes_open(struct notes *notes, unsigned capacity)
{
    const unsigned slots = rte_align32pow2(capacity + 1);
    const size_t size = (size_t)rte_ring_get_memsize_elem(sizeof(struct note), slots);
    notes->ring = aligned_alloc(RTE_CACHE_LINE_SIZE, size);
    notes->bell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (!notes->ring || notes->bell < 0)
        return FAIL(WEIR_ESYSTEM, "cannot make a ring for an lcore: %s; check `ulimit -n`",
                    strerror(errno));
    rte_ring_init(notes->ring, "notes", slots, RING_F_SC_DEQ);
    return WEIR_OK;
}

void notes_close(struct notes *notes)
{
    close(notes->bell);
    free(notes->ring);
}

void notes_post(struct notes *notes, void (*call)(void *argument), void *argument)
{
    __attribute__((unused)) const int status =
        rte_ring_mp_enqueue_elem(notes->ring, &(struct note){call, argument}, sizeof(struct note));
    ASSERT(status == 0);
    eventfd_write(notes->bell, 1);
}

unsigned notes_run(struct notes *notes)
{
    eventfd_t rings;
    unsigned count = 0;
    eventfd_read(notes->bell, &rings);
    for (struct note note; !rte_ring_sc_dequeue_elem(notes->ring, &note, sizeof note); count++)
        note.call(note.argument);
    return count;
}

/* The plain loads of rte_ring_empty() would race with a poster. */
bool notes_are_waiting(const struct notes *notes)
{
    return __atomic_load_n(&notes->ring->prod.tail, __ATOMIC_RELAXED) != notes->ring->cons.tail;
}
