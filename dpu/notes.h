/* What passes between threads: an rte_ring of calls for its owner to make, and a bell. */
#ifndef WEIR_DPU_NOTES_H
#define WEIR_DPU_NOTES_H

#include <stdbool.h>

struct notes {
    struct rte_ring *ring;
    int bell; /* readable after a post, until the next notes_run() */
};

int notes_open(struct notes *notes, unsigned capacity);
void notes_close(struct notes *notes);
/* For any thread. The posters see to it that the ring has room. */
void notes_post(struct notes *notes, void (*call)(void *argument), void *argument);
/* For the owner. The first makes no system call, and the second returns the number of calls. */
bool notes_are_waiting(const struct notes *notes);
unsigned notes_run(struct notes *notes);

#endif
