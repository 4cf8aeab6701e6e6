/* weir-dpu: Weir's matching engine as a service. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>

#include "dpu/arena.h"
#include "dpu/supervise.h"
#include "host/daemon/locate.h"
#include "rtl-model/loader.h"

enum { EXIT_USAGE = 2 };

static void print_log(void *context, int level, const char *text)
{
    (void)context;
    fprintf(stderr, "weir-dpu: %s%s\n", level == WEIR_LOG_WARNING ? "warning: " : "", text);
}

static int complain(int exit_status)
{
    print_log(NULL, WEIR_LOG_ERROR, weir_last_error());
    return exit_status;
}

/* Before any thread starts, so that all of them have these blocked. */
static int catch_signals(int *descriptor)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigaddset(&stop, SIGINT);
    sigprocmask(SIG_BLOCK, &stop, NULL);
    signal(SIGPIPE, SIG_IGN);
    if ((*descriptor = signalfd(-1, &stop, SFD_NONBLOCK | SFD_CLOEXEC)) < 0)
        return FAIL(WEIR_ESYSTEM, "cannot watch for signals: %s", strerror(errno));
    return WEIR_OK;
}

static int serve(struct options *options, struct control *control)
{
    static struct lcores lcores;
    int signals, status = catch_signals(&signals);
    if (!status && options->table == TABLE_RTL)
        status = rtl_depth(&options->rtl_depth);
    if (!status)
        status = arena_start(options);
    if (!status)
        status = lcores_open(&lcores, options);
    if (!status)
        status = lcores_start(&lcores);
    if (status)
        return status;
    log_line(WEIR_LOG_INFO, "ready at %s", options->places[0]);
    status = supervise(&lcores, control, signals);
    static char reason[ERROR_TEXT_SIZE] = "it has been stopped";
    if (status)
        snprintf(reason, sizeof reason, "%s", weir_last_error());
    lcores_stop(&lcores, reason);
    return status;
}

static int check_health(const char *place)
{
    struct daemon_answer answer;
    if (daemon_ask(place, DAEMON_PATIENCE_NS, &answer, NULL))
        return complain(EXIT_FAILURE);
    /* The ticket comes last, and is no part of the state. */
    const char *ticket = strstr(answer.text, "\nticket ");
    printf("%.*s", (int)(ticket ? ticket + 1 - answer.text : (ptrdiff_t)strlen(answer.text) - 1),
           answer.text);
    return daemon_is_ready(&answer) ? EXIT_SUCCESS : EXIT_FAILURE;
}

int main(int count, char **words)
{
    static struct options options;
    if (options_parse(words + (count > 0), &options))
        return complain(EXIT_USAGE);
    if (options.help) {
        puts("Usage: weir-dpu [OPTION]...\n"
             "Runs the matching engines of Weir's endpoints, and moves their large messages.\n");
        options_print();
        return EXIT_SUCCESS;
    }
    if (options.version) {
        printf("weir-dpu %s, wire version %d\n", weir_version(), WIRE_VERSION);
        return EXIT_SUCCESS;
    }
    if (options.health)
        return check_health(options.health);
    weir_set_log(print_log, NULL);
    log_set_level((int)options.log);

    /* First, so that callers wait in the socket's queue while DPDK starts. */
    struct control control;
    int status = control_open(&control, &options);
    if (status == WEIR_EAGAIN && options.is_private)
        return EXIT_SUCCESS; /* another rank of the job has just started one */
    if (!status)
        status = serve(&options, &control);
    if (status)
        complain(EXIT_FAILURE);
    control_close(&control);
    return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
