/*
 * Alias keys within one function of the card. The far end of a pair is the host: it exports its
 * memory, whose first half is the source and whose second the target. The near end is the daemon.
 *
 * What the card refuses is merely missing, since the relay takes over. What it does wrongly fails.
 */
#include <sched.h>
#include <stdio.h>
#include <string.h>

#include "host/selftest/pair.h"
#include "host/transport/alias/alias.h"

enum { HALF = PAIR_MEMORY / 2, ROUNDS = 32 };

struct trial {
    struct pair pair;
    struct exporter *exporter;
    struct importer *importer;
    struct alias_grant grant;
    struct alias_key *key;
    struct lane *lane, *loop;
};

static enum verdict refused(const char *what)
{
    return FAIL(VERDICT_MISSING, "the card refuses %s; update its firmware", what);
}

static enum verdict wrong(const char *what)
{
    return FAIL(VERDICT_FAILED, "%s; update the firmware, or set alias_keys = off on the hosts",
                what);
}

static enum lane_result outcome(struct trial *trial, bool posted)
{
    struct lane_completion completion;
    for (const uint64_t deadline = now_ns() + CHECK_WAIT; posted && now_ns() < deadline;
         sched_yield())
        if (importer_poll(trial->importer, &completion))
            return completion.result;
    return LANE_BAD_PEER;
}

static struct alias_place place(const struct trial *trial, size_t offset)
{
    return (struct alias_place){trial->key, (uintptr_t)trial->pair.far.memory + offset};
}

static int open_loop(struct trial *trial)
{
    struct lane_offer offer;
    if (trial->loop)
        lane_close(trial->loop);
    trial->loop = lane_new(trial->importer, NULL);
    return trial->loop ? lane_open(trial->loop, &offer) : FAIL(WEIR_ENOMEM, "out of memory");
}

static int open_lane(struct trial *trial)
{
    struct lane_offer offer;
    if (!(trial->lane = lane_new(trial->importer, trial->pair.near.connection)))
        return FAIL(WEIR_ENOMEM, "out of memory");
    const int status = lane_open(trial->lane, &offer);
    if (status)
        return status;
    const uint32_t answer =
        exporter_answer_lane(trial->exporter, trial->pair.far.connection, offer);
    return answer ? lane_join(trial->lane, answer)
                  : FAIL(WEIR_ELIMIT, "cannot make another queue pair; raise `ulimit -l`");
}

/* Each check leaves its text in weir_last_error(). */

static enum verdict check_import(struct trial *trial)
{
    struct export_name name;
    if (!(trial->exporter = exporter_of(trial->pair.far.transport)))
        return FAIL(VERDICT_FAILED, "out of memory");
    return exporter_share(trial->exporter, trial->pair.far.region, true, 0, &name, &trial->grant) <
                       0 ||
                   importer_open(trial->pair.near.transport, &trial->importer) ||
                   importer_import(trial->importer, &trial->grant, &trial->key) ||
                   open_lane(trial) || open_loop(trial)
               ? VERDICT_MISSING
               : VERDICT_OK;
}

static bool post_move(struct trial *trial, bool copies, size_t *length)
{
    const struct end *host = &trial->pair.far;
    if (!copies)
        return lane_read(trial->lane, NULL, place(trial, HALF), (uintptr_t)host->memory,
                         host->region->key, length);
    *length = smaller(*length, importer_copy_limit(trial->importer));
    return lane_copy(trial->loop, NULL, place(trial, HALF), place(trial, 0), *length);
}

static enum verdict check_moves(struct trial *trial, bool copies)
{
    uint8_t *memory = trial->pair.far.memory;
    for (size_t round = 0; round < ROUNDS; round++) {
        size_t length = 1 + round * (HALF - 1) / (ROUNDS - 1);
        pair_prepare(&trial->pair, length);
        if (outcome(trial, post_move(trial, copies, &length)) != LANE_DONE)
            return refused(copies ? "to copy between aliases" : "to read into an alias");
        if (outcome(trial, lane_read_back(trial->loop, NULL, place(trial, HALF + length - 1))) !=
            LANE_DONE)
            return refused("to read from an alias");
        if (memcmp(memory, memory + HALF, length) != 0)
            return wrong("the data is not in place after its last byte has been read back");
    }
    return VERDICT_OK;
}

static enum verdict check_read(struct trial *trial)
{
    return check_moves(trial, false);
}

static enum verdict check_copy(struct trial *trial)
{
    if (!importer_copy_limit(trial->importer))
        return FAIL(VERDICT_SKIPPED, "only a BlueField's Arm side needs a copy engine, and this "
                                     "function has none");
    return check_moves(trial, true);
}

static enum verdict check_secret(struct trial *trial)
{
    struct alias_grant guess = trial->grant;
    struct alias_key *key;
    guess.secret[ALIAS_SECRET_SIZE - 1] ^= 1;
    if (importer_import(trial->importer, &guess, &key))
        return VERDICT_OK;
    importer_destroy(key);
    return wrong("the firmware gives an alias for a wrong secret");
}

/* Negative if that cannot be tried. */
static int alias_works(struct trial *trial)
{
    const int status = open_loop(trial);
    return status ? status
                  : outcome(trial, lane_read_back(trial->loop, NULL, place(trial, 0))) == LANE_DONE;
}

static enum verdict check_revocation(struct trial *trial)
{
    struct end *host = &trial->pair.far;
    exporter_revoke(trial->exporter, 0);
    const int after_export = alias_works(trial);
    host->transport->ops->deregister_memory(host->transport, host->region);
    host->region = NULL;
    const int after_registration = alias_works(trial);
    if (after_export < 0 || after_registration < 0)
        return VERDICT_FAILED;
    if (after_registration)
        return wrong("an alias outlives the registration of its memory");
    if (!pair_send(&trial->pair, 0, 0, 0) || !pair_await(&trial->pair, 0))
        return wrong("a dead alias stops queue pairs that did not use it");
    return after_export ? refused("to end an export that has an alias, so a daemon that has lost "
                                  "its client can write to its buffers until the endpoint closes")
                        : VERDICT_OK;
}

static void finish(struct trial *trial)
{
    if (trial->lane)
        lane_close(trial->lane);
    if (trial->loop)
        lane_close(trial->loop);
    if (trial->key)
        importer_destroy(trial->key);
    if (trial->importer)
        importer_close(trial->importer);
    pair_close(&trial->pair);
}

void check_aliases(const struct rdma_config *config, const char *subject, struct findings *findings)
{
    static const struct {
        const char *name;
        enum verdict (*run)(struct trial *trial);
        bool is_needed; /* by those that follow */
    } checks[] = {
        {"alias keys", .run = check_import, .is_needed = true},
        {"alias read", .run = check_read, .is_needed = true},
        {"alias copy", .run = check_copy},
        {"alias secret", .run = check_secret},
        {"alias revocation", .run = check_revocation},
    };
    struct trial trial = {0};
    bool goes_on = pair_open(&trial.pair, config, true);
    if (!goes_on)
        findings_add(findings, subject, checks->name, VERDICT_FAILED, trial.pair.failure);
    for (size_t index = 0; goes_on && index < COUNT_OF(checks); index++) {
        const enum verdict verdict = checks[index].run(&trial);
        goes_on = verdict == VERDICT_OK || !checks[index].is_needed;
        char text[2 * ERROR_TEXT_SIZE];
        snprintf(text, sizeof text, "%s%s", weir_last_error(),
                 verdict == VERDICT_MISSING && !goes_on ? ". Without them, weir-dpu relays payloads"
                                                        : "");
        findings_add(findings, subject, checks[index].name, verdict, text);
    }
    finish(&trial);
}
