#include "dpu/quotas.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/base/random.h"

enum { MOST_CALLERS = 1 << 16, DEFAULT_SHARE = 50, WHOLE = 100 };

/* No host has this address, so it leaves room for the local callers among the remote ones. */
#define LOCAL_CALLER UINT64_MAX

struct ticket {
    uint64_t secret;
    struct caller caller;
};

struct user {
    uint64_t ticket;
    uint32_t uid;
    uint32_t share; /* in percent */
    uint64_t used[QUOTAS], backlog;
};

static const struct {
    const char *unit, *option;
} names[QUOTAS] = {
    [QUOTA_ENDPOINTS] = {"endpoints", "endpoints"},
    [QUOTA_MEMORY] = {"bytes of engines", "memory"},
    [QUOTA_CLIENTS] = {"clients", "clients"},
    [QUOTA_ROUTES] = {"routes", "clients"},
};

void quotas_open(struct quotas *quotas, const struct options *options)
{
    *quotas = (struct quotas){
        .options = options,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .most = {[QUOTA_ENDPOINTS] = options->endpoints,
                 [QUOTA_MEMORY] = options->memory,
                 [QUOTA_CLIENTS] = options->clients,
                 [QUOTA_ROUTES] = options->clients * ROUTES_PER_CLIENT},
    };
}

void quotas_close(struct quotas *quotas)
{
    ASSERT(!quotas->users.count && !quotas->strangers && !quotas->strangers_backlog);
    index_close(&quotas->users, NULL);
    index_close(&quotas->callers, NULL);
    index_close(&quotas->tickets, free);
}

static struct ticket *issue(struct quotas *quotas, const struct caller *caller, uint64_t first,
                            uint64_t second)
{
    struct ticket *ticket = quotas->callers.count < MOST_CALLERS ? malloc(sizeof *ticket) : NULL;
    if (!ticket)
        return NULL;
    *ticket = (struct ticket){random_word(), *caller};
    if (index_add(&quotas->tickets, ticket->secret, 0, ticket)) {
        if (index_add(&quotas->callers, first, second, ticket))
            return ticket;
        index_remove(&quotas->tickets, ticket->secret, 0);
    }
    free(ticket);
    return NULL;
}

uint64_t quotas_ticket(struct quotas *quotas, const struct caller *caller)
{
    const uint64_t first = caller->is_remote ? caller->address[0] : LOCAL_CALLER;
    const uint64_t second = caller->is_remote ? caller->address[1] : caller->uid;
    pthread_mutex_lock(&quotas->lock);
    const struct ticket *ticket = index_find(&quotas->callers, first, second);
    if (!ticket)
        ticket = issue(quotas, caller, first, second);
    pthread_mutex_unlock(&quotas->lock);
    return ticket ? ticket->secret : 0;
}

static int check_whole(const struct quotas *quotas, enum quota quota, uint64_t amount)
{
    if (amount <= quotas->most[quota] - quotas->used[quota])
        return WEIR_OK;
    return FAIL(WEIR_ELIMIT, "it is full, with %" PRIu64 " %s; raise its --%s", quotas->used[quota],
                names[quota].unit, names[quota].option);
}

static int check_share(const struct quotas *quotas, const struct user *user, enum quota quota,
                       uint64_t amount)
{
    const uint64_t most = (quotas->most[quota] * user->share + WHOLE - 1) / WHOLE;
    if (amount <= most - user->used[quota])
        return WEIR_OK;
    return FAIL(WEIR_ELIMIT,
                "user %u has %" PRIu64 " %s there, and may have %" PRIu64
                "; raise its --user-share or its --%s",
                user->uid, user->used[quota], names[quota].unit, most, names[quota].option);
}

static void forget_if_idle(struct quotas *quotas, struct user *user)
{
    for (size_t quota = 0; quota < QUOTAS; quota++)
        if (user->used[quota] || user->backlog)
            return;
    index_remove(&quotas->users, user->ticket, user->uid);
    free(user);
}

int quotas_admit(struct quotas *quotas)
{
    pthread_mutex_lock(&quotas->lock);
    const int status = check_whole(quotas, QUOTA_CLIENTS, 1);
    quotas->used[QUOTA_CLIENTS] += !status;
    quotas->strangers += !status;
    pthread_mutex_unlock(&quotas->lock);
    return status;
}

void quotas_dismiss(struct quotas *quotas, struct user *user)
{
    if (user) {
        quotas_give(quotas, user, QUOTA_CLIENTS, 1);
        return;
    }
    pthread_mutex_lock(&quotas->lock);
    quotas->used[QUOTA_CLIENTS]--;
    quotas->strangers--;
    pthread_mutex_unlock(&quotas->lock);
}

bool quotas_are_crowded(struct quotas *quotas)
{
    pthread_mutex_lock(&quotas->lock);
    const bool crowded = 2 * quotas->strangers > quotas->most[QUOTA_CLIENTS];
    pthread_mutex_unlock(&quotas->lock);
    return crowded;
}

static int adopt(struct quotas *quotas, struct user *user)
{
    const int status = check_share(quotas, user, QUOTA_CLIENTS, 1);
    user->used[QUOTA_CLIENTS] += !status;
    quotas->strangers -= !status;
    return status;
}

int quotas_adopt(struct quotas *quotas, struct user *user)
{
    pthread_mutex_lock(&quotas->lock);
    const int status = adopt(quotas, user);
    pthread_mutex_unlock(&quotas->lock);
    return status;
}

/* The daemon's own user could as well stop it, so by default no share holds that one back. */
static uint32_t share_of(const struct options *options, const struct caller *caller)
{
    if (options->user_share <= WHOLE)
        return (uint32_t)options->user_share;
    return !caller->is_remote && caller->uid == geteuid() ? WHOLE : DEFAULT_SHARE;
}

static int redeem(struct quotas *quotas, const struct wire_ticket *shown, struct user **result)
{
    const struct ticket *ticket = index_find(&quotas->tickets, shown->secret, 0);
    if (!ticket)
        return FAIL(WEIR_ELIMIT, "it has given this endpoint no ticket; see its log");
    const uint32_t uid = ticket->caller.is_remote ? shown->uid : ticket->caller.uid;
    struct user *user = index_find(&quotas->users, ticket->secret, uid);
    if (!user) {
        if (!(user = malloc(sizeof *user)) ||
            !index_add(&quotas->users, ticket->secret, uid, user)) {
            free(user);
            return FAIL(WEIR_ELIMIT, "it has no memory for another user");
        }
        *user =
            (struct user){ticket->secret, uid, .share = share_of(quotas->options, &ticket->caller)};
    }
    const int status = adopt(quotas, user);
    if (status)
        forget_if_idle(quotas, user);
    else
        *result = user;
    return status;
}

int quotas_redeem(struct quotas *quotas, const struct wire_ticket *ticket, struct user **user)
{
    pthread_mutex_lock(&quotas->lock);
    const int status = redeem(quotas, ticket, user);
    pthread_mutex_unlock(&quotas->lock);
    return status;
}

int quotas_take(struct quotas *quotas, struct user *user, enum quota quota, uint64_t amount)
{
    pthread_mutex_lock(&quotas->lock);
    int status = check_whole(quotas, quota, amount);
    if (!status && !(status = check_share(quotas, user, quota, amount))) {
        quotas->used[quota] += amount;
        user->used[quota] += amount;
    }
    pthread_mutex_unlock(&quotas->lock);
    return status;
}

void quotas_give(struct quotas *quotas, struct user *user, enum quota quota, uint64_t amount)
{
    pthread_mutex_lock(&quotas->lock);
    ASSERT(amount <= user->used[quota]);
    quotas->used[quota] -= amount;
    user->used[quota] -= amount;
    forget_if_idle(quotas, user);
    pthread_mutex_unlock(&quotas->lock);
}

int quotas_hold(struct quotas *quotas, struct user *user, uint64_t bytes)
{
    const uint64_t most = quotas->options->backlog;
    pthread_mutex_lock(&quotas->lock);
    uint64_t *backlog = user ? &user->backlog : &quotas->strangers_backlog;
    const bool fits = bytes <= most - *backlog;
    *backlog += fits ? bytes : 0;
    pthread_mutex_unlock(&quotas->lock);
    return fits ? WEIR_OK
                : FAIL(WEIR_ELIMIT,
                       "this user's messages have used up their %" PRIu64
                       " KiB there, waiting for ranks that do not read; raise its --backlog",
                       most / 1024);
}

void quotas_release(struct quotas *quotas, struct user *user, uint64_t bytes)
{
    pthread_mutex_lock(&quotas->lock);
    uint64_t *backlog = user ? &user->backlog : &quotas->strangers_backlog;
    ASSERT(bytes <= *backlog);
    *backlog -= bytes;
    if (user)
        forget_if_idle(quotas, user);
    pthread_mutex_unlock(&quotas->lock);
}
