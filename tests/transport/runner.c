/* The parent of the sides: it opens no transport itself, so every scenario starts afresh. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "host/transport/rdma/rdma.h"
#include "host/transport/shm/shm.h"
#include "host/transport/tcp/tcp.h"
#include "tests/support/seed.h"
#include "tests/transport/sides.h"

enum { MAX_SCENARIOS = 128, HANG_SECONDS = 90 };

struct side self;
static char **choices;
static int choice_count;

void side_fail(const char *file, int line, const char *what, long long got)
{
    fprintf(stderr, "%s:%d: side %d: not so: %s (got %lld; last error: %s)\n", file, line,
            self.index, what, got, weir_last_error());
    _exit(1);
}

void check_equal(const char *file, int line, const char *what, long long got, long long wanted)
{
    if (got != wanted)
        side_fail(file, line, what, got);
}

void side_die(void)
{
    MINE->exiting = true;
    raise(SIGKILL);
    abort();
}

void side_close(void)
{
    self.disconnecting = true;
    if (self.transport)
        self.transport->ops->close(self.transport);
    self.transport = NULL;
}

static int open_transport(char *choice, const struct transport_config *config)
{
    const char *kind = strsep(&choice, ":");
    if (strcmp(kind, "shm") == 0 || strcmp(kind, "shm-copy") == 0) {
        struct shm_config shm = {.single_copy = strcmp(kind, "shm") == 0};
        return shm_transport_open(config, &shm, &self.transport);
    }
    if (strcmp(kind, "tcp") == 0)
        return tcp_transport_open(config, &(struct tcp_config){.interface = "lo"}, &self.transport);
    CHECK(strcmp(kind, "verbs") == 0 || strcmp(kind, "mlx5") == 0);
    struct rdma_config rdma = RDMA_CONFIG_DEFAULT;
    rdma.kind = strcmp(kind, "verbs") == 0 ? RDMA_VERBS : RDMA_MLX5;
    rdma.device = choice;
    return rdma_transport_open(config, &rdma, &self.transport);
}

static _Noreturn void be_side(const struct scenario *scenario, int index)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* cmocka's handlers would carry on with the next test in this process. */
    const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS};
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        signal(faults[i], SIG_DFL);
    self.index = index;
    self.count = scenario->sides;
    self.variant = scenario->variant;
    self.random = test_seed() + (uint64_t)index;
    for (int i = 0; i < MAX_SIDES; i++)
        self.peers[i].index = i;

    struct transport_config config = {.handlers = &checking_handlers, .context = &self};
    CHECK_EQUAL(getrandom(&config.identity, sizeof config.identity, 0), sizeof config.identity);
    CHECK_EQUAL(open_transport(choices[index % choice_count], &config), WEIR_OK);
    CHECK(self.transport->contact.identity == config.identity);
    MINE->contact = self.transport->contact;
    MEET_BY(step_absent);
    scenario->run();
    if (self.transport)
        MEET();
    MINE->exiting = true;
    side_close();
    exit(0);
}

/* The exit status of the first side that did not end well, or -1 for a hang. */
static int await_sides(pid_t *sides, int count)
{
    uint64_t deadline = now_ns() + HANG_SECONDS * SECOND;
    for (int left = count; left > 0; usleep(2000)) {
        if (now_ns() > deadline)
            return -1;
        for (int i = 0; i < count; i++) {
            int status;
            if (!sides[i] || waitpid(sides[i], &status, WNOHANG) <= 0)
                continue;
            sides[i] = 0;
            left--;
            if (WIFEXITED(status) && WEXITSTATUS(status) != 0)
                return WEXITSTATUS(status);
            if (WIFSIGNALED(status) && !(WTERMSIG(status) == SIGKILL && self.notices[i].exiting))
                return 128 + WTERMSIG(status);
        }
    }
    return 0;
}

static void run_scenario(void **state)
{
    const struct scenario *scenario = *state;
    pid_t sides[MAX_SIDES] = {0};
    memset(self.notices, 0, MAX_SIDES * sizeof *self.notices);
    fflush(NULL);
    for (int i = 0; i < scenario->sides; i++) {
        sides[i] = fork();
        assert_true(sides[i] >= 0);
        if (sides[i] == 0)
            be_side(scenario, i);
    }
    int outcome = await_sides(sides, scenario->sides);
    for (int i = 0; i < scenario->sides; i++) {
        if (outcome != 0 && self.notices[i].file)
            print_error("side %d last waited at %s:%d\n", i, self.notices[i].file,
                        self.notices[i].line);
        if (sides[i] && kill(sides[i], SIGKILL) == 0)
            waitpid(sides[i], NULL, 0);
    }
    if (outcome < 0)
        fail_msg("no end after %d seconds", HANG_SECONDS);
    assert_int_equal(outcome, 0);
}

static bool parse_arguments(int argc, char **argv)
{
    int next = 1;
    for (; next < argc && argv[next][0] == '-'; next++) {
        if (strcmp(argv[next], "--light") == 0)
            self.light = true;
        else if (strcmp(argv[next], "--only") == 0 && next + 1 < argc)
            cmocka_set_test_filter(argv[++next]);
        else if (strcmp(argv[next], "--except") == 0 && next + 1 < argc)
            cmocka_set_skip_filter(argv[++next]);
        else
            return false;
    }
    choices = argv + next;
    choice_count = argc - next;
    return choice_count > 0;
}

int run_scenarios(int argc, char **argv, const struct scenario *const *lists, size_t count)
{
    if (!parse_arguments(argc, argv)) {
        fprintf(stderr,
                "usage: %s [--light] [--only GLOB] [--except GLOB] SIDE...\n"
                "Each process takes the next SIDE: shm, shm-copy, tcp, verbs[:DEVICE],\n"
                "mlx5[:DEVICE].\n",
                argv[0]);
        return 2;
    }
    test_seed();
    self.notices = mmap(NULL, MAX_SIDES * sizeof *self.notices, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(self.notices != MAP_FAILED);

    static struct CMUnitTest tests[MAX_SCENARIOS];
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        for (const struct scenario *scenario = lists[i]; scenario->name; scenario++) {
            CHECK(total < MAX_SCENARIOS);
            tests[total++] = (struct CMUnitTest){.name = scenario->name,
                                                 .test_func = run_scenario,
                                                 .initial_state = (void *)scenario};
        }
    }
    return _cmocka_run_group_tests(choices[0], tests, total, NULL, NULL) != 0;
}
