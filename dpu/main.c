/* weir-dpu: Weir's matching engine as a service. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>

#include "dpu/arena.h"
#include "dpu/loop.h"
#include "host/base/random.h"
#include "host/daemon/locate.h"
#include "host/transport/rdma/rdma.h"
#include "host/transport/shm/shm.h"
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

static int open_rdma(struct service *service, const struct transport_config *config)
{
    static const enum rdma_kind kinds[] = {
        [CHOOSE_AUTO] = RDMA_AUTO, [CHOOSE_VERBS] = RDMA_VERBS, [CHOOSE_MLX5] = RDMA_MLX5};
    const struct options *options = service->options;
    const struct rdma_config rdma = {
        .kind = kinds[options->transport],
        .device = options->device,
        .port = (int)options->port,
        .gid_index = (int)options->gid_index,
        .interface = options->interface,
        .pkey = (int)options->pkey,
        .service_level = (int)options->service_level,
        .traffic_class = (int)options->traffic_class,
        .retry_timeout = (int)options->retry_timeout,
        .isolate = true,
    };
    struct transport *transport;
    const int status = rdma_transport_open(config, &rdma, &transport);
    if (!status)
        return service_add_transport(service, PATH_NETWORK, transport);
    if (options->transport != CHOOSE_AUTO || options->device)
        return status;
    log_line(status == WEIR_ENOTFOUND ? WEIR_LOG_INFO : WEIR_LOG_WARNING, "no RDMA transport: %s",
             weir_last_error());
    return WEIR_OK;
}

static int open_transports(struct service *service)
{
    const uint64_t choice = service->options->transport;
    const struct transport_config config = {random_word() % UINT32_MAX + 1, &service_handlers,
                                            service};
    int status = choice == CHOOSE_SHM ? WEIR_OK : open_rdma(service, &config);
    if (status || (choice != CHOOSE_AUTO && choice != CHOOSE_SHM))
        return status;
    struct transport *transport;
    status = shm_transport_open(&config, &(struct shm_config){.single_copy = true}, &transport);
    return status ? status : service_add_transport(service, PATH_LOCAL, transport);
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
    static struct service service;
    int signals, status = catch_signals(&signals);
    if (!status && options->table == TABLE_RTL)
        status = rtl_depth(&options->rtl_depth);
    if (!status)
        status = arena_start(options);
    if (!status)
        status = service_open(&service, options);
    if (!status)
        status = open_transports(&service);
    if (!status)
        status = shards_start(options->busy_poll);
    if (status)
        return status;
    log_line(WEIR_LOG_INFO, "ready at %s", options->places[0]);
    loop_run(&service, control, signals);
    service_close(&service);
    shards_stop();
    return WEIR_OK;
}

static int check_health(const char *place)
{
    struct daemon_answer answer;
    if (daemon_ask(place, DAEMON_PATIENCE_NS, &answer, NULL))
        return complain(EXIT_FAILURE);
    printf("%.*s", (int)strlen(answer.text) - 1, answer.text);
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
