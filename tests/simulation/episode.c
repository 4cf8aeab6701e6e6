/* One episode: its character, its scheduler, its phases and its accidents. */
#include "tests/simulation/daemon.h"
#include "tests/simulation/network.h"

enum { DAEMON = MOST_RANKS, NETWORK, ACTORS };

/* With nothing on its way for this many steps, time jumps. */
enum { QUIET_STEPS = 24, MOST_STEPS = 400000 };
#define LONGEST_STALL_NS (20 * SECOND)

static struct schedule {
    uint64_t weights[ACTORS], total;
    uint64_t steps, quiet_steps, activity, pace;
    uint64_t stamps, last_news; /* of the applications */
    uint64_t accident_at;
    bool daemon_runs;
} schedule;

static void on_log(void *context, int level, const char *text)
{
    (void)context, (void)level;
    if ((strstr(text, "dropping") && !strstr(text, "it has been stopped")) ||
        strstr(text, "no sense"))
        world_fail("%s", text);
}

static void act(unsigned actor)
{
    struct rank *rank = actor < world.rank_count ? &world.ranks[actor] : NULL;
    if (rank && !rank->gone && rank->fate != KILLED)
        rank_resume(rank);
    else if (actor == NETWORK)
        network_step();
#ifdef WITH_DAEMON
    else if (actor == DAEMON && schedule.daemon_runs)
        daemon_step(below(DAEMON_LCORES), world.now);
#endif
}

/* Very unequal speeds, which change now and then, let any actor fall far behind. */
static void draw_weights(void)
{
    schedule.total = 0;
    for (unsigned actor = 0; actor < ACTORS; actor++) {
        const bool exists = actor < world.rank_count || actor == NETWORK ||
                            (actor == DAEMON && schedule.daemon_runs);
        schedule.total += schedule.weights[actor] = exists ? ONE_OF(1, 8, 32, 32) : 0;
    }
}

static void step(void)
{
    if (!schedule.total || one_in(100))
        draw_weights();
    unsigned actor = 0;
    for (uint64_t lot = below(schedule.total); lot >= schedule.weights[actor]; actor++)
        lot -= schedule.weights[actor];
    act(actor);
    world.now += below(schedule.pace);
    schedule.steps++;
    schedule.quiet_steps = schedule.activity == world.activity ? schedule.quiet_steps + 1 : 0;
    schedule.activity = world.activity;
    if (schedule.stamps != world.stamps)
        schedule.last_news = world.now;
    schedule.stamps = world.stamps;
}

/* Steps until nothing moves. Then time passes, as it must for the timers. False if that is futile.
 */
static bool run_until_quiet(void)
{
    for (uint64_t activity = world.activity - 1;
         activity != world.activity || !network_is_quiet();) {
        for (schedule.quiet_steps = 0; schedule.quiet_steps < QUIET_STEPS; step())
            if (schedule.steps > MOST_STEPS)
                return false;
        activity = world.activity;
        for (unsigned actor = 0; actor < ACTORS; actor++)
            act(actor);
    }
    world.now += smaller(MILLISECOND + (world.now - schedule.last_news), 100 * MILLISECOND);
    return world.now - schedule.last_news < LONGEST_STALL_NS;
}

static void await(bool (*is_reached)(void), const char *goal)
{
    schedule.last_news = world.now;
    while (!is_reached()) {
        if (run_until_quiet())
            continue;
        const struct call *call = oracle_overdue();
        world_fail("no end of waiting for %s (call %d is overdue)", goal,
                   call ? number_of(call) : -1);
    }
}

static bool all_are_ready(void)
{
    FOR_EACH_RANK (rank)
        if (!rank->ready)
            return false;
    return true;
}

static bool has_settled(void)
{
    FOR_EACH_RANK (rank)
        if (rank->fate == LIVES && rank->phase != world.phase)
            return false;
    return !oracle_overdue();
}

static bool leavers_are_gone(void)
{
    FOR_EACH_RANK (rank)
        if (rank->fate != LIVES && rank->fate != KILLED && !rank->gone)
            return false;
    return true;
}

static void enter(enum phase phase)
{
    world.phase = phase;
    await(has_settled, "completions");
}

static void kill_daemon(void)
{
    network_kill(NULL);
    schedule.daemon_runs = false;
    coverage.daemon_died++;
    FOR_EACH_RANK (rank)
        if (rank->attaches)
            rank->fate = LOSES_ENGINE;
}

static void cause_accident(struct rank *rank, enum fate fate)
{
    world.troubled = true;
    schedule.accident_at = 0;
    if (fate == KILLED && schedule.daemon_runs && one_in(rank->locked ? 2 : 4)) {
        kill_daemon();
        return;
    }
    rank->fate = fate;
    if (fate != KILLED)
        return;
    rank->killed_at = world_stamp();
    network_kill(rank);
    if (rank->locked && rank->locked != rank) {
        rank->locked->fate = LOSES_ENGINE;
        coverage.died_with_lock++;
    }
}

static void play(unsigned calls)
{
    FOR_EACH_RANK (rank) {
        rank->calls_left = (unsigned)(1 + below(2 * (uint64_t)calls)) / world.rank_count + 1;
        rank->send_share = (unsigned)(world.awaited ? ONE_OF(2, 3, 4) : ONE_OF(1, 4, 4, 7));
        rank->service_share = (unsigned)ONE_OF(1, 1, 4, 7);
    }
    /* Some things happen only once in many messages from one sender. */
    if (world.streams) {
        world.ranks[1].calls_left = 100;
        world.ranks[1].send_share = 8;
    }
    world.phase = PLAY;
    for (bool more = true; more; step()) {
        more = false;
        DEMAND(schedule.steps < MOST_STEPS);
        FOR_EACH_RANK (rank) {
            more |= rank->fate == LIVES && rank->calls_left;
            if (schedule.accident_at && (rank->locked || rank->is_filling) && one_in(3))
                cause_accident(rank, KILLED);
        }
        if (schedule.accident_at && schedule.accident_at <= world.call_count && one_in(8)) {
            struct rank *victim = &world.ranks[below(world.rank_count)];
            cause_accident(victim, (enum fate)ONE_OF(CLOSES, DRAINS, KILLED));
        }
    }
    enter(SETTLE);
}

static bool holds_nothing(const struct rank *rank)
{
    const struct worker *worker = worker_of(rank);
    const struct matching *tagged = inside_messenger(rank->endpoint)->tagged;
    uint64_t held, unexpected;
    tagged->ops->depths(tagged, &held, &unexpected);
    held += worker->sends + worker->keyed_sends + worker->keyed_receives + worker->copied_bytes;
    for (size_t kind = 0; kind < PATHS; kind++) {
        const struct port *port = port_of(worker->paths[kind].transport);
        held += port ? port->live_keys + port->live_slots : 0;
    }
    /* A rank that has ended may have left messages that nobody was promised. */
    if (!world.troubled)
        held += unexpected + worker->heap_bytes + worker->credits.used;
    return !held && !request_after(&worker->requests, 0);
}

static bool all_is_given_back(void)
{
    FOR_EACH_RANK (rank) {
        if (rank->fate != LIVES)
            continue;
        if (!holds_nothing(rank))
            return false;
        FOR_EACH_RANK (to) {
            if (to->fate == LIVES &&
                worker_of(rank)->peers[rank->peers[to - world.ranks]]->credits +
                        worker_of(to)->peers[to->peers[rank - world.ranks]]->account.owed !=
                    EAGER_CREDITS)
                return false;
        }
    }
#ifdef WITH_DAEMON
    if (schedule.daemon_runs && !world.troubled && daemon_depth())
        return false;
#endif
    return true;
}

static void receive_everything(void)
{
    enter(SWEEP);
    await(leavers_are_gone, "a rank that leaves");
    enter(SETTLE);
    enter(CANCEL);
    FOR_EACH_CALL (call)
        if (call->kind == WEIR_SEND && call->placed && !call->taker && is_owed(call))
            world_fail("the message of send %d is lost", number_of(call));
    await(all_is_given_back, "requests, keys, slots, memory and credits to come back");
}

static void end_all(enum fate fate)
{
    FOR_EACH_RANK (rank)
        if (rank->fate == LIVES)
            rank->fate = fate;
    await(leavers_are_gone, "the ranks to close");
    /* The dead have been frozen, and now give back their memory. */
    FOR_EACH_RANK (rank) {
        if (!rank->gone)
            worker_break(worker_of(rank), WEIR_ECLOSED, "it is dead");
        while (!rank->gone)
            rank_resume(rank);
    }
}

static void draw_character(void)
{
    world.rank_count = (unsigned)ONE_OF(2, 2, 3, 4);
    world.sizes = (unsigned)ONE_OF(0, 1, 1, 2, 3, 4, 4);
    world.eager_limit = world.sizes == 2 ? EAGER_MOST : ONE_OF(0, 8, 64, 1000, 6000);
    world.room = ONE_OF(1, 3, 16, 1000, 1000);
    world.budget = ONE_OF(0, 2 << 20, 256 << 20);
    world.tag_bits = ONE_OF(0, 1, 3, 7);
    world.window = (unsigned)ONE_OF(0, 1, 2, 4, 256);
    world.wildcard_odds = (unsigned)ONE_OF(0, 2, 8);
    world.mask_odds = (unsigned)ONE_OF(0, 1, 2, 8);
    world.shape_odds = (unsigned)ONE_OF(0, 2, 8);
    world.refusal_odds = (unsigned)ONE_OF(0, 0, 3, 20);
    world.give_up_odds = (unsigned)ONE_OF(0, 3, 20);
    world.registration_odds = (unsigned)ONE_OF(0, 0, 2, 10);
    world.huge_calls = world.shape_odds == 2 && one_in(16) ? 4 : 0;
    world.plain = one_in(4);
    world.streams = one_in(32);
    world.awaited = one_in(3);
    schedule.pace = ONE_OF(100, 1000, 20000);
}

#ifdef WITH_DAEMON
static struct transport *open_for_daemon(enum path_kind kind, const struct transport_config *config)
{
    return world.scenario->traits[kind] ? network_open(kind, config, 0) : NULL;
}
#endif

void episode_run(const struct scenario *scenario, uint64_t episode)
{
    static struct call calls[MOST_CALLS];
    world = (struct world){scenario, episode, .now = SECOND, .calls = calls};
    schedule = (struct schedule){.daemon_runs = scenario->has_daemon};
    weir_set_log(on_log, NULL);
    world.random = episode;
    draw_character();
#ifdef WITH_DAEMON
    if (scenario->has_daemon && daemon_start(1 + one_in(2), ONE_OF(0, 0, 5), open_for_daemon))
        world_fail("the daemon cannot start: %s", weir_last_error());
#endif
    FOR_EACH_RANK (rank) {
        rank->attaches = scenario->has_daemon && (rank == world.ranks || !one_in(4));
        rank->node = scenario->traits[PATH_NETWORK] && one_in(2);
        rank_start(rank, program_run);
    }
    await(all_are_ready, "the endpoints to open");
    const unsigned length = (unsigned)ONE_OF(10, 40, 100);
    schedule.accident_at = one_in(3) ? 1 + below(length) : 0;
    play(length);
    play(length);
    const bool drains = one_in(4);
    if (!drains)
        receive_everything();
    oracle_judge();
    end_all(drains ? DRAINS : CLOSES);
    FOR_EACH_CALL (call)
        if (call->opened && call->ended)
            buffer_check_blank(call);
#ifdef WITH_DAEMON
    if (schedule.daemon_runs)
        await(daemon_is_empty, "the daemon to let its clients go");
    DEMAND(!scenario->has_daemon || daemon_stop());
#endif
    network_reset();
    buffers_reset();
}
