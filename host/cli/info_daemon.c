/* The self-test's last part: this host's weir-dpu, as a rank would use it. */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/error.h"
#include "host/cli/complain.h"
#include "host/cli/info.h"
#include "host/cli/library.h"
#include "host/daemon/locate.h"
#include "host/selftest/selftest.h"
#include "host/transport/rdma/config.h"
#include "host/transport/shm/shm.h"

/* Longer than any message that is copied, and the second may take another way than the first. */
enum { PAYLOAD = 512 << 10, PAYLOADS = 2 };

struct trial {
    struct library weir;
    weir_endpoint *sender, *receiver;
    weir_peer peer;
    char *from, *to;
};

/* What the library has said about alias keys, on any of its threads. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char alias_trouble[ERROR_TEXT_SIZE];

static void on_log(void *context, int level, const char *text)
{
    static const char mark[] = "relays payloads: ";
    const char *reason = strstr(text, mark);
    (void)context, (void)level;
    pthread_mutex_lock(&lock);
    if (reason && !*alias_trouble)
        snprintf(alias_trouble, sizeof alias_trouble, "%s", reason + strlen(mark));
    pthread_mutex_unlock(&lock);
}

static bool succeeds(const struct trial *trial, int status)
{
    return status >= 0 || FAIL(false, "%s", trial->weir.last_error());
}

static bool open_endpoint(const struct trial *trial, const char *engine, weir_endpoint **endpoint)
{
    char *settings = text_printf("engine=%s,dpu_fallback=off,log=info,stats=", engine);
    const struct weir_options options = {.size = sizeof options, .settings = settings};
    const int status = trial->weir.open(&options, endpoint);
    free(settings);
    return succeeds(trial, status);
}

static bool completes(const struct trial *trial, weir_endpoint *endpoint)
{
    struct weir_completion completion = {.size = sizeof completion};
    int count = 0;
    for (const uint64_t deadline = now_ns() + 2 * LONG_WAIT_NS; !count; sched_yield()) {
        if (now_ns() > deadline)
            return FAIL(false, "a message through it does not arrive; see its log");
        count = trial->weir.poll(endpoint, &completion, 1);
    }
    return succeeds(trial, count) && (!completion.status || FAIL(false, "%s", completion.reason));
}

/* A receive from any source is not published, so its payload is the daemon's to move. */
static bool transfer(const struct trial *trial, size_t length, int round)
{
    for (size_t index = 0; index < length; index++)
        trial->from[index] = (char)(1 + round + index % 251);
    return succeeds(trial, trial->weir.receive(trial->receiver, WEIR_ANY_PEER, trial->to, length, 0,
                                               0, 0, NULL)) &&
           succeeds(trial, trial->weir.send(trial->sender, trial->peer, trial->from, length, 0, 0,
                                            0, NULL)) &&
           completes(trial, trial->receiver) && completes(trial, trial->sender) &&
           (memcmp(trial->from, trial->to, length) == 0 ||
            FAIL(false, "a message through it arrived changed; set alias_keys = off, or use "
                        "--engine embedded"));
}

static bool exchange(struct trial *trial)
{
    char address[WEIR_ADDRESS_SIZE];
    if (!library_load(&trial->weir))
        return false;
    trial->weir.set_log(on_log, NULL);
    bool works = open_endpoint(trial, "dpu", &trial->receiver) &&
                 open_endpoint(trial, "embedded", &trial->sender) &&
                 succeeds(trial, trial->weir.address(trial->receiver, address)) &&
                 succeeds(trial, trial->weir.peer_add(trial->sender, address, &trial->peer));
    for (int round = 0; works && round < PAYLOADS; round++)
        works = transfer(trial, PAYLOAD, round);
    return works && transfer(trial, sizeof(uint64_t), PAYLOADS);
}

/* The line of the daemon's answer that has this name. The caller frees it. */
static char *answer_line(const struct daemon_answer *answer, const char *name)
{
    const char *value = daemon_field(answer, name);
    return text_printf("%.*s", (int)strcspn(value, "\n"), value);
}

static char *why_relayed(const struct settings *settings, const struct daemon_answer *answer)
{
    char *state = answer_line(answer, "alias_keys");
    const bool daemon_lacks = strncmp(state, "no: ", strlen("no: ")) == 0;
    pthread_mutex_lock(&lock);
    char *text = text_printf(
        "payloads pass through its memory: %s%s", daemon_lacks ? "on its side, " : "",
        daemon_lacks            ? state + strlen("no: ")
        : !settings->alias_keys ? "alias_keys is off on this host; set it to on"
        : *alias_trouble        ? alias_trouble
                                : "a buffer or a queue pair found no room; see `ulimit -l` on both "
                                  "sides, and the daemon's log");
    pthread_mutex_unlock(&lock);
    free(state);
    return text;
}

static void check_messages(const struct settings *settings, const struct daemon_answer *answer,
                           const char *subject, struct findings *findings)
{
    struct trial trial = {.from = allocated(malloc(PAYLOAD)), .to = allocated(calloc(1, PAYLOAD))};
    uint64_t moves = 0;
    const bool works = exchange(&trial) &&
                       succeeds(&trial, trial.weir.counter(trial.receiver, "direct_moves", &moves));
    findings_add(findings, subject, "messages", works ? VERDICT_OK : VERDICT_FAILED,
                 weir_last_error());
    if (works) {
        char *reason = why_relayed(settings, answer);
        findings_add(findings, subject, "payloads in one step",
                     moves == PAYLOADS ? VERDICT_OK : VERDICT_MISSING, reason);
        free(reason);
    }
    if (trial.sender)
        trial.weir.close(trial.sender);
    if (trial.receiver)
        trial.weir.close(trial.receiver);
    free(trial.from);
    free(trial.to);
}

static bool check_answer(const char *place, struct daemon_answer *answer,
                         struct daemon_contacts *contacts)
{
    return !daemon_locate(place, contacts) &&
           !daemon_ask(place, DAEMON_PATIENCE_NS, answer, NULL) &&
           (daemon_is_ready(answer) || FAIL(false, "it is stopping; start it again"));
}

/* One on this host still serves the jobs that stay here. */
static void explain_no_rdma(const struct daemon_answer *answer,
                            const struct daemon_contacts *contacts, const char *subject,
                            struct findings *findings)
{
    char *cause = answer_line(answer, "no_network");
    char *text =
        text_printf("the daemon has none: %s", *cause ? cause : "drop its --transport shm");
    findings_add(findings, subject, "RDMA",
                 contacts->has_local && contacts->node == shm_node() ? VERDICT_MISSING
                                                                     : VERDICT_FAILED,
                 text);
    free(text);
    free(cause);
}

void info_daemon(const struct settings *settings, struct findings *findings)
{
    if (!*settings->dpu) {
        findings_add(findings, "weir-dpu", "", VERDICT_SKIPPED,
                     "none is named; on a host with a DPU, set dpu in /etc/weir.conf");
        return;
    }
    char *subject = text_printf("weir-dpu at %s", settings->dpu);
    const struct rdma_config config = rdma_config_from(settings);
    struct daemon_answer answer;
    struct daemon_contacts contacts;
    const bool answers = check_answer(settings->dpu, &answer, &contacts);
    findings_add(findings, subject, "control socket", answers ? VERDICT_OK : VERDICT_FAILED,
                 weir_last_error());
    if (answers && !contacts.has_network) {
        explain_no_rdma(&answer, &contacts, subject, findings);
    } else if (answers) {
        const int status = self_test_reach(&config, &contacts.network);
        findings_add(findings, subject, "RDMA", status ? VERDICT_FAILED : VERDICT_OK,
                     weir_last_error());
        if (!status)
            check_messages(settings, &answer, subject, findings);
    }
    free(subject);
}
