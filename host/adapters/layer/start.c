/* The layer's start, within MPI_Init(), and its end. */
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/adapters/common/close.h"
#include "host/adapters/common/gpu.h"
#include "host/adapters/common/settings.h"
#include "host/adapters/layer/carriers.h"
#include "host/adapters/layer/communicators.h"
#include "host/adapters/layer/freeing.h"
#include "host/adapters/layer/request.h"
#include "host/adapters/layer/timing.h"

enum { SKIPPED_COLLECTIVES = 200 };

#define SPINNING_NS (20 * MILLISECOND)

/* Each is the least over the ranks. */
struct vote {
    int serves, collectives, host_memory;
};

/*
 * A library matches nonblocking collectives by their number on the communicator, and gives one to a
 * persistent collective without a message. So what follows these could meet only the 201st of a
 * rank that lacks the layer, and that rank waits in vain for its first.
 */
static void skip_collectives(void)
{
    MPI_Request request;
    for (int i = 0; library.Barrier_init && i < SKIPPED_COLLECTIVES; i++)
        if (library.Barrier_init(MPI_COMM_WORLD, MPI_INFO_NULL, &request) == MPI_SUCCESS)
            library.Request_free(&request);
}

/* A rank without the layer cannot be told from a slow one, so here alone there is a time limit. */
static bool meet_all_ranks(struct vote *vote, uint64_t limit_seconds)
{
    const struct vote own = *vote;
    MPI_Request request;
    skip_collectives();
    int code = library.Iallreduce(&own, vote, sizeof own / sizeof(int), MPI_INT, MPI_MIN,
                                  MPI_COMM_WORLD, &request);
    const uint64_t start = now_ns();
    for (int done = false;
         !code && !(code = library.Test(&request, &done, MPI_STATUS_IGNORE)) && !done;) {
        const uint64_t waited = now_ns() - start;
        if (limit_seconds && waited > limit_seconds * SECOND) {
            plugin_log(WEIR_LOG_ERROR,
                       "some rank has not started Weir's MPI layer within %" PRIu64
                       " s. It may have lost LD_PRELOAD, be linked statically, or use another "
                       "adapter: start every rank under weir run, or pass --pmpi off. If it is "
                       "only slow, raise --startup-timeout",
                       limit_seconds);
            usleep(300 * 1000); /* MPICH's launcher drops the output that it has yet to read */
            library.Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        }
        if (waited > SPINNING_NS)
            usleep(100);
        else
            sched_yield();
    }
    return !code;
}

static bool decline(const char *cause)
{
    plugin_log(WEIR_LOG_WARNING, "this job is left to the MPI library: %s", cause);
    return false;
}

static int32_t rank_of(void *request, uint32_t flags)
{
    (void)flags;
    return ((const struct request *)request)->source;
}

/* If it is not, `weir run` preloads nothing, but a module file may have. */
static bool is_wanted(const struct settings *settings)
{
    return settings->pmpi && settings->pml &&
           (settings->adapter == BY_AUTO || settings->adapter == BY_LAYER);
}

static bool may_use_gpu(const struct introduction *introduction, const struct settings *settings)
{
    if (settings->buffers != BUFFERS_AUTO)
        return settings->buffers == BUFFERS_DEVICE;
    const unsigned present = gpu_kinds_present(GPU_ANY);
    return (present & gpu_kinds_of_environment()) ||
           gpu_kinds_of_library(present, introduction->find);
}

static bool open_endpoint(const struct introduction *introduction)
{
    if (introduction->bypassed)
        return decline("a PMPI tool finds MPI's functions by dlsym(); put it in LD_PRELOAD");
    if (!types_start() || !freeing_start())
        return decline("it has no room for two more keys of attributes");
    int level = MPI_THREAD_MULTIPLE;
    library.Query_thread(&level);
    layer.threaded = level == MPI_THREAD_MULTIPLE || introduction->has_session;
    gate_init(&layer.gate, true);
    const struct weir_options options = {
        sizeof options, WEIR_AS_LAYER | (layer.threaded ? WEIR_THREAD_SAFE : 0), NULL};
    if (weir_open(&options, &layer.endpoint) != WEIR_OK)
        return decline(weir_last_error());
    weir_set_rank_hook(layer.endpoint, rank_of);
    return true;
}

/* A collective. False on every rank if any cannot reach another. */
static bool add_peers(struct comm *world, char (*addresses)[WEIR_ADDRESS_SIZE])
{
    char own[WEIR_ADDRESS_SIZE] = "";
    weir_address(layer.endpoint, own);
    int added = library.Allgather(own, sizeof own, MPI_BYTE, addresses, sizeof own, MPI_BYTE,
                                  MPI_COMM_WORLD) == MPI_SUCCESS;
    for (uint32_t rank = 0; added && rank < world->size; rank++)
        added = weir_peer_add(layer.endpoint, addresses[rank], &world->peers[rank]) == WEIR_OK ||
                decline(weir_last_error());
    return !library.Allreduce(MPI_IN_PLACE, &added, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD) && added;
}

static bool join_job(const struct introduction *introduction)
{
    const struct settings settings = plugin_settings();
    int rank = 0, size = 1;
    library.Comm_rank(MPI_COMM_WORLD, &rank);
    library.Comm_size(MPI_COMM_WORLD, &size);
    struct comm *world = comm_new(MPI_COMM_WORLD, rank, size),
                *self = comm_new(MPI_COMM_SELF, 0, 1);
    void *addresses = calloc((size_t)size, WEIR_ADDRESS_SIZE);
    const bool wanted = is_wanted(&settings), gpu = wanted && may_use_gpu(introduction, &settings);
    const bool ready = world && self && addresses ? wanted && !gpu && open_endpoint(introduction)
                                                  : decline("out of memory");
    struct vote vote = {ready, settings.collectives, !gpu};
    const bool serves = meet_all_ranks(&vote, settings.startup_timeout) && ready && vote.serves &&
                        add_peers(world, addresses);
    free(addresses);
    if (!vote.host_memory && rank == 0)
        gpu_say_declined();
    if (!serves) {
        free(world);
        free(self);
        if (layer.endpoint)
            plugin_close(layer.endpoint, false);
        return false;
    }
    layer.collectives = vote.collectives;
    self->peers[0] = world->peers[rank];
    communicators_start(world, self);
    return true;
}

bool weir_layer_start(struct introduction *introduction)
{
    plugin_log_start();
    if (!library_bind(introduction))
        return decline("it lacks a part of MPI 3.1");
    status_calibrate();
    requests_start();
    if (!join_job(introduction))
        return false;
    for (size_t i = 0; i < CALLS; i++)
        if (introduction->calls[i] && layer.entries[i])
            introduction->calls[i] = layer.entries[i];
    timing_install(introduction->calls);
    return true;
}

/* A session has a thread level of its own, and its calls too pass the layer's tables. */
ENTRY(Session_init, (MPI_Info info, MPI_Errhandler handler, void *session))
{
    if (!layer.threaded)
        layer.has_strangers = layer.threaded = true;
    return THEIRS(Session_init)(info, handler, session);
}

/*
 * The library goes first, since the callbacks of attributes may still communicate. Weir's service
 * thread hands over this rank's last messages while it waits there.
 */
ENTRY(Finalize, (void))
{
    carriers_end();
    const int code = THEIRS(Finalize)();
    if (!layer.endpoint)
        return code;
    plugin_close(layer.endpoint, true);
    layer.endpoint = NULL;
    /* Any later call is the library's to refuse. Requests may still hold these, so they stay. */
    static struct comm *volatile ended;
    for (size_t i = 0; i < COUNT_OF(comm_buckets); i++) {
        for (struct comm *comm; (comm = comm_buckets[i]); ended = comm) {
            comm_buckets[i] = comm->next;
            comm->next = ended;
        }
    }
    return code;
}
