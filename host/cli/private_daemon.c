/*
 * A private daemon lives while a connection to its control socket is open, of which we hold one,
 * and then until its last endpoint has closed or died.
 */
#include "host/cli/private_daemon.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <weir.h>

#include "host/base/file.h"
#include "host/base/random.h"
#include "host/cli/child.h"
#include "host/cli/complain.h"
#include "host/cli/environment.h"
#include "host/cli/places.h"
#include "host/daemon/locate.h"
#include "host/daemon/place.h"

#define START_NS (60 * SECOND)
#define STOP_NS (10 * SECOND) /* longer than any transport takes to notice a death */

enum {
    MOST_WORDS = 32,
    MOST_STARTS = 3,
    /* Memory is mapped for this many engines, and touched only by those that come. */
    ENDPOINTS = 1024,
    ENGINE_BYTES = 256 * 1024,
    BYTES_PER_ENTRY = 512,
};

/* The rows that the daemon takes as they are, and its names for them. */
static const char *const PASSED[][2] = {
    {"transport", "transport"},
    {"device", "device"},
    {"device_port", "device-port"},
    {"gid_index", "gid-index"},
    {"dpu_table", "table"},
    {"log", "log"},
    {"link_delay", "link-delay"},
    {"pkey", "pkey"},
    {"service_level", "service-level"},
    {"traffic_class", "traffic-class"},
    {"retry_timeout", "retry-timeout"},
    {"interface", "interface"},
};

struct line {
    char *words[MOST_WORDS];
    size_t count;
};

static pid_t starter, daemon_pid;
static int hold = -1;
static char *daemon_place;

static void add(struct line *line, char *word)
{
    line->words[line->count++] = word;
}

static void describe(struct line *line, const struct settings *settings)
{
    const uint64_t engine =
        ENGINE_BYTES + (settings->posted + settings->unexpected) * BYTES_PER_ENTRY;
    add(line, place_of_program("weir-dpu"));
    add(line, text_printf("--private"));
    add(line, text_printf("--endpoints=%d", ENDPOINTS));
    add(line, text_printf("--routes=%d", ENDPOINTS));
    add(line, text_printf("--memory=%zu", smaller(ENDPOINTS * engine, (size_t)16 << 30)));
    add(line, text_printf("--posted=%" PRIu64, settings->posted));
    add(line, text_printf("--unexpected=%" PRIu64, settings->unexpected));
    for (size_t i = 0; i < COUNT_OF(PASSED); i++) {
        const struct setting *row = setting_find(PASSED[i][0], strlen(PASSED[i][0]));
        const struct setting_text value = setting_value(settings, row);
        if (setting_given(settings, row) && *value.text)
            add(line, text_printf("--%s=%s", PASSED[i][1], value.text));
    }
}

static uint64_t mix(uint64_t hash, const char *text)
{
    for (; *text; text++)
        hash = (hash ^ (uint8_t)*text) * UINT64_C(0x100000001b3);
    return hash;
}

/* An abstract socket leaves nothing behind. Ranks meet there if they would start the same thing. */
static char *choose_place(const struct line *line, const struct job *job)
{
    uint64_t name = job ? mix(mix(geteuid(), job->name.text), job->self.host) : random_word();
    for (size_t i = 0; i < line->count; i++)
        name = mix(name, line->words[i]);
    return text_printf("@weir-dpu-%016" PRIx64, name);
}

/*
 * Returns a pipe that reaches its end when the daemon does, or -1. The daemon has a session of its
 * own, so that ^C reaches only the job. A rank's is a grandchild, which the application never sees.
 */
static int spawn(const struct line *line, bool for_rank)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) != 0) {
        complain("cannot make a pipe: %m; raise `ulimit -n`");
        return -1;
    }
    const pid_t child = fork();
    if (child < 0)
        complain("cannot fork: %m; raise `ulimit -u`");
    if (child == 0) {
        if (for_rank && fork() != 0)
            _exit(EXIT_SUCCESS);
        setsid();
        const int life = fcntl(ends[1], F_DUPFD, STDERR_FILENO + 1);
        close_all_but(STDERR_FILENO, life);
        dup2(open("/dev/null", O_RDWR), STDOUT_FILENO);
        unsetenv("NOTIFY_SOCKET");
        become(line->words);
    }
    close(ends[1]);
    if (child > 0 && for_rank)
        waitpid(child, NULL, 0);
    else if (child > 0)
        daemon_pid = child;
    return ends[0];
}

static bool lives(int life)
{
    char byte;
    return life >= 0 && read(life, &byte, 1) != 0;
}

static bool take_hold(const char *place)
{
    struct daemon_answer answer;
    if (daemon_ask(place, START_NS, &answer, &hold))
        return false;
    if (daemon_is_ready(&answer) && place_is_mine(hold))
        return true;
    close(hold);
    return false;
}

/* Unlike one that failed, it has stopped in good order, and another may do better. */
static bool daemon_gave_up(void)
{
    int status;
    if (!daemon_pid || waitpid(daemon_pid, &status, 0) != daemon_pid)
        return false;
    daemon_pid = 0;
    return status == 0;
}

/*
 * A rank may meet a daemon that is just stopping, because the ranks before it have all ended. And a
 * daemon gives up on a starter that has been suspended.
 */
static bool reach(const struct line *line, const char *place, bool for_rank)
{
    if (for_rank && take_hold(place))
        return true;
    for (int starts = 0; starts < MOST_STARTS; starts++) {
        const uint64_t deadline = now_ns() + START_NS;
        const int life = spawn(line, for_rank);
        bool held, alive;
        do {
            alive = lives(life);
            if (!(held = take_hold(place)))
                usleep(alive || !for_rank ? 2000 : 200000);
        } while (!held && alive && now_ns() < deadline);
        close(life);
        if (held || alive || (!for_rank && !daemon_gave_up()))
            return held;
    }
    return false;
}

static bool still_serves(void)
{
    struct daemon_answer answer;
    return daemon_ask(daemon_place, DAEMON_PATIENCE_NS, &answer, NULL) == WEIR_OK &&
           strtoul(daemon_field(&answer, "endpoints"), NULL, 10) > 0;
}

/* Ranks may outlive the command that started them, and then the daemon leaves after the last. */
static void stop(void)
{
    if (getpid() != starter || !daemon_pid)
        return;
    close(hold);
    kill(daemon_pid, SIGTERM);
    for (const uint64_t deadline = now_ns() + STOP_NS; !waitpid(daemon_pid, NULL, WNOHANG);) {
        if (now_ns() > deadline) {
            if (still_serves())
                return;
            kill(daemon_pid, SIGKILL);
        }
        usleep(1000);
    }
}

static bool start(struct line *line, const struct job *job)
{
    if (!file_allows(line->words[0], X_OK)) {
        complain("--engine dpu needs %s: %m; build Weir with libdpdk-dev, or name a daemon with "
                 "--dpu",
                 line->words[0]);
        return false;
    }
    const char *place = daemon_place = choose_place(line, job);
    add(line, text_printf("--listen=%s", place));
    starter = getpid();
    atexit(stop);
    const bool held = reach(line, place, job != NULL);
    if (held)
        environment_set(PRIVATE_DAEMON_VARIABLE, place);
    else
        complain("cannot start a private weir-dpu; its own message, if any, is above");
    if (held && job)
        fcntl(hold, F_SETFD, 0);
    return held;
}

bool private_daemon_start(const struct settings *settings, const struct job *job)
{
    if (settings->engine != PLACEMENT_DPU)
        return true;
    if (*settings->dpu) {
        if (settings->given.link_delay || settings->given.dpu_table)
            complain("warning: --link-delay and --dpu-table are for a private daemon, and this "
                     "host has its own at %s; add --dpu= to leave that aside",
                     settings->dpu);
        return true;
    }
    struct line line = {0};
    describe(&line, settings);
    const bool started = start(&line, job);
    for (size_t i = 0; i < line.count; i++)
        free(line.words[i]);
    return started;
}
