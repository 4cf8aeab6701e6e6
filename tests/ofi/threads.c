/* FI_THREAD_SAFE: threads post on the same endpoints and take each other's completions. */
#include "rig.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { THREADS = 4, ROUNDS = 1000 };

static struct rig rig;
static atomic_int faults; /* cmocka's assertions are for the main thread alone */

/* The context is a count of completions. Its increment publishes the payload to the owner. */
static void take_entries(struct fid_cq *queue)
{
    struct fi_cq_tagged_entry entries[4];
    ssize_t count = fi_cq_read(queue, entries, 4);
    faults += count < 0 && count != -FI_EAGAIN;
    for (ssize_t i = 0; i < count; i++)
        ++*(atomic_int *)entries[i].op_context;
}

static void *exchange(void *completions)
{
    uint64_t tag = (uintptr_t)completions;
    for (int round = 1; round <= ROUNDS && !faults; round++) {
        int got = 0;
        faults += send_tagged(&rig.sender, PIECE(round), tag, 0, completions) != 0;
        faults += post_tagged(&rig.receiver, PIECE(got), tag, 0, completions) != 0;
        while (!faults) {
            take_entries(rig.sender.sends);
            take_entries(rig.receiver.receives);
            if (*(atomic_int *)completions >= 2 * round)
                break;
            sched_yield();
        }
        faults += got != round;
    }
    return NULL;
}

static void threads_share_endpoints_while_the_vector_grows(void **state)
{
    (void)state;
    static atomic_int completions[THREADS];
    pthread_t threads[THREADS];
    char address[ADDRESS_SIZE];
    size_t size = sizeof address;
    rig = rig_open((struct shape){.thread_safe = true});
    OK(fi_av_lookup(rig.vector, SENDER, address, &size));
    for (int i = 0; i < THREADS; i++)
        OK(pthread_create(&threads[i], NULL, exchange, &completions[i]));
    for (int i = 0; i < 2000; i++)
        faults += fi_av_insert(rig.vector, address, 1, NULL, 0, NULL) != 1;
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    OK(faults);
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(completions[i], 2 * ROUNDS);
    rig_close(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_endpoints_while_the_vector_grows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
