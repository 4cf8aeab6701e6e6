/* Answers `weir queues`. */
#include "host/trace/census.h"

#include <sys/shm.h>
#include <unistd.h>

#include "host/core/endpoint.h"
#include "host/trace/live.h"

static void add(struct census *census, enum census_list list, struct census_entry entry)
{
    if (census->counts[list] < CENSUS_MOST)
        census->entries[list][census->counts[list]] = entry;
    census->counts[list]++;
}

static int32_t world_rank_of(const struct peer *peer)
{
    if (!peer)
        return CENSUS_ANY;
    const struct address address = peer_address(peer);
    return address.has_rank && peer_is_of_our_job(peer) ? (int32_t)address.rank : CENSUS_UNKNOWN;
}

static bool is_pending_send(const struct request *request)
{
    return request->operation == WEIR_SEND && request->state != REQUEST_DONE &&
           request->state != REQUEST_STANDING_BY;
}

static void add_request(const weir_endpoint *endpoint, struct census *census,
                        const struct request *request)
{
    const bool posted = request->state == REQUEST_POSTED;
    if (request->flags & WEIR_UNTAGGED || !(posted || is_pending_send(request)))
        return;
    const int32_t world_rank = world_rank_of(request->peer);
    /* Any other context is Weir's own, or no longer the caller's to keep. */
    const bool has_context =
        !(request->marks & (REQUEST_CONTINUES | REQUEST_DETACHED) || request->flags & WEIR_INJECT);
    int32_t rank = world_rank;
    if (endpoint->rank_hook && request->peer)
        rank = has_context ? endpoint->rank_hook(request->context, request->flags) : -1;
    add(census, posted ? CENSUS_POSTED : CENSUS_SENDS,
        (struct census_entry){.rank = rank < 0 && request->peer ? CENSUS_UNKNOWN : rank,
                              .world_rank = world_rank,
                              .tag = request->tag,
                              .ignore = posted ? request->ignore : 0,
                              .length = request->length});
}

/* Oldest first, though the worker's list has them the other way round. */
static void add_unexpected(const weir_endpoint *endpoint, struct census *census)
{
    const struct unexpected *unexpected = &endpoint->messenger.worker.unexpected;
    const struct message *message;
    uint64_t place = 0;
    LIST_FOREACH (message, unexpected, link)
        place += message->is_tagged;
    census->counts[CENSUS_UNEXPECTED] = place;
    LIST_FOREACH (message, unexpected, link) {
        if (!message->is_tagged || --place >= CENSUS_MOST)
            continue;
        const int32_t world_rank = world_rank_of(message->peer);
        census->entries[CENSUS_UNEXPECTED][place] =
            (struct census_entry){.rank = endpoint->rank_hook ? (int32_t)message->data : world_rank,
                                  .world_rank = world_rank,
                                  .tag = message->tag,
                                  .length = message->length};
    }
}

static void add_collective(struct census *census, const struct weir_plan *plan)
{
    const struct weir_team *team = plan->team;
    const struct weir_collective *given = &plan->call.given;
    add(census, CENSUS_COLLECTIVES,
        (struct census_entry){.rank = (int32_t)team->rank,
                              .world_rank = world_rank_of(team->peers[team->rank]),
                              .tag = (uint64_t)(team->number % (1 << 30)) << 32,
                              .length = larger(given->input.length, given->output.length),
                              .kind = given->kind,
                              .ranks = team->ranks});
}

static void take(weir_endpoint *endpoint, struct census *census)
{
    FOR_EACH_REQUEST (request, &endpoint->messenger.worker.requests)
        add_request(endpoint, census, request);
    add_unexpected(endpoint, census);
    const struct weir_plan *plan;
    LIST_FOREACH (plan, &endpoint->collectives.plans, among_all)
        if (plan->busy)
            add_collective(census, plan);
    atomic_store_explicit(&census->is_taken, true, memory_order_release);
}

ASIDE void census_answer(weir_endpoint *endpoint)
{
    const int segment = live_take_question(endpoint->live);
    struct shmid_ds facts;
    if (segment < 0 || shmctl(segment, IPC_STAT, &facts) != 0 ||
        facts.shm_segsz != sizeof(struct census) || facts.shm_perm.cuid != geteuid())
        return;
    struct census *census = shmat(segment, NULL, 0);
    if ((intptr_t)census == -1)
        return;
    if (census->magic == CENSUS_MAGIC)
        take(endpoint, census);
    shmdt(census);
}
