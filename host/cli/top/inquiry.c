#include "host/cli/top/inquiry.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/shm.h>

#include "host/cli/complain.h"

/* A service thread sleeps for a quarter of a second at most; the rest is for a busy machine. */
enum { PATIENCE_MS = 5000, PAUSE_MS = 20 };

/* Marked for removal at once, so that it ends with us. Linux lets the endpoint attach it still. */
static struct census *census_create(int *segment)
{
    if ((*segment = shmget(IPC_PRIVATE, sizeof(struct census), IPC_CREAT | 0600)) < 0)
        return NULL;
    struct census *census = shmat(*segment, NULL, 0);
    shmctl(*segment, IPC_RMID, NULL);
    if ((intptr_t)census == -1)
        return NULL;
    census->magic = CENSUS_MAGIC;
    return census;
}

struct question {
    int live_segment, census_segment;
    bool is_put;
};

/* Returns whether an answer may still come. Another watcher's question may be in the way. */
static bool pursue(struct question *question, const struct census *census)
{
    if (atomic_load_explicit(&census->is_taken, memory_order_acquire))
        return false;
    struct live *live = shmat(question->live_segment, NULL, 0);
    if ((intptr_t)live == -1)
        return false;
    const bool is_open = atomic_load(&live->magic) == LIVE_MAGIC;
    if (is_open && !question->is_put)
        question->is_put = live_put_question(live, question->census_segment);
    shmdt(live);
    return is_open;
}

bool inquiry_make(const struct snapshot *snapshot, struct answers *answers)
{
    struct question *questions = allocated(calloc(snapshot->count + 1, sizeof *questions));
    *answers = (struct answers){allocated(calloc(snapshot->count + 1, sizeof(struct answer))), 0};
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct sighting *sighting = &snapshot->sightings[i];
        if (sighting->identity.role != LIVE_ENDPOINT)
            continue;
        struct question *question = &questions[answers->count];
        struct census *census = census_create(&question->census_segment);
        if (!census) {
            complain("cannot make the System V segment for an answer: %m; raise kernel.shmmni");
            answers_free(answers);
            free(questions);
            return false;
        }
        question->live_segment = sighting->segment;
        answers->each[answers->count++] = (struct answer){&sighting->identity, census};
    }
    for (int waited = 0, open = 1; open && waited < PATIENCE_MS; waited += PAUSE_MS) {
        open = 0;
        for (size_t i = 0; i < answers->count; i++)
            open += pursue(&questions[i], answers->each[i].census);
        poll(NULL, 0, open ? PAUSE_MS : 0);
    }
    for (struct answer *answer = answers->each; answer < answers->each + answers->count; answer++) {
        if (!atomic_load_explicit(&answer->census->is_taken, memory_order_acquire)) {
            shmdt(answer->census);
            answer->census = NULL;
        }
    }
    free(questions);
    return true;
}

void answers_free(struct answers *answers)
{
    for (size_t i = 0; i < answers->count; i++)
        if (answers->each[i].census)
            shmdt(answers->each[i].census);
    free(answers->each);
}
