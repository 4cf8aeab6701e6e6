/*
 * What the lcores share: the daemon's limits, and each user's part of them. Any thread may call
 * these. They take a lock, so they are never called for a message that does not wait.
 *
 * A control socket learns who is calling, and answers with a random ticket, which that caller's
 * endpoint shows when it attaches. A sender from elsewhere has no ticket, but holds an endpoint's
 * address, and so is charged to the user who gave it that.
 */
#ifndef WEIR_DPU_QUOTAS_H
#define WEIR_DPU_QUOTAS_H

#include <pthread.h>

#include "dpu/index.h"
#include "dpu/options.h"
#include "host/wire/link.h"

enum quota { QUOTA_ENDPOINTS, QUOTA_MEMORY, QUOTA_CLIENTS, QUOTA_ROUTES, QUOTAS };

struct quotas {
    const struct options *options;
    pthread_mutex_t lock;
    uint64_t most[QUOTAS], used[QUOTAS];
    uint64_t strangers; /* clients that are charged to nobody */
    uint64_t strangers_backlog;
    struct index callers, tickets, users;
};

/* Who is at the other end of a control socket, as far as the kernel can tell. */
struct caller {
    bool is_remote; /* then its user id is only what its endpoint says */
    uint32_t uid;
    uint64_t address[2]; /* IPv6, if it is remote */
};

struct user;

void quotas_open(struct quotas *quotas, const struct options *options);
void quotas_close(struct quotas *quotas);

/* The same for every call of one caller. Zero if there is no room for another. */
uint64_t quotas_ticket(struct quotas *quotas, const struct caller *caller);

/* Each WEIR_ELIMIT below comes with a text for the client, and nothing has then changed. */

/* Counts a new client, which is a stranger, and forgets one. A NULL user stands for a stranger. */
int quotas_admit(struct quotas *quotas);
void quotas_dismiss(struct quotas *quotas, struct user *user);
/* Whether strangers have more than half of the places. */
bool quotas_are_crowded(struct quotas *quotas);

/* These charge a stranger to a user: the ticket's, or the one given. */
int quotas_redeem(struct quotas *quotas, const struct wire_ticket *ticket, struct user **user);
int quotas_adopt(struct quotas *quotas, struct user *user);

/* A user stays valid for as long as it has anything. */
int quotas_take(struct quotas *quotas, struct user *user, enum quota quota, uint64_t amount);
void quotas_give(struct quotas *quotas, struct user *user, enum quota quota, uint64_t amount);

/*
 * The bytes of queues. Only each user's part is limited, so that none fails for what others hold.
 * Strangers count as one user.
 */
int quotas_hold(struct quotas *quotas, struct user *user, uint64_t bytes);
void quotas_release(struct quotas *quotas, struct user *user, uint64_t bytes);

#endif
