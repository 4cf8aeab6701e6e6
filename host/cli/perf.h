/* The parts of `weir perf`: two processes, and the traffic between them. */
#ifndef WEIR_CLI_PERF_H
#define WEIR_CLI_PERF_H

#include <sys/types.h>

#include "host/cli/library.h"

/* One process of the pair. The leader receives, and keeps the time. */
struct side {
    struct library weir;
    weir_endpoint *endpoint;
    weir_peer peer;
    pid_t follower; /* zero in the follower */
    int link;       /* a socket to the other process, which hangs up when that ends */
    bool crowded;   /* both run on one processor */
    char *outgoing, *incoming;
    uint64_t sends, receives; /* pending */
};

/* Two processors that this process may use, on different cores if it can. */
void pair_choose_processors(int processors[2]);

/* Returns in both processes, bound and connected. Every failure from here on ends the program. */
void pair_start(struct side *side, const int processors[2], size_t largest);

/* Closes the endpoint. Returns only in the leader, once the follower has ended well. */
void pair_finish(struct side *side);

_Noreturn void pair_fail(struct side *side, const char *cause);

/* Called by a side that has polled in vain for a while. */
void pair_idle(struct side *side);

#define PATTERN_NAMES "latency|stream|posted|unexpected|posted-any|unexpected-any"

enum pattern { LATENCY, STREAM, POSTED, UNEXPECTED, POSTED_ANY, UNEXPECTED_ANY, PATTERNS };

/* What both sides do next: `rounds` times `depth` messages. No rounds means to stop. */
struct trial {
    uint64_t pattern, size, depth, rounds;
};

/* Returns the nanoseconds that a message took, having checked what arrived. */
double trial_lead(struct side *side, const struct trial *trial);

/* Runs the leader's trials until it says to stop. */
void trials_follow(struct side *side);
void trials_stop(struct side *side);

#endif
