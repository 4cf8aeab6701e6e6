/* Opens the transports and the engine that the settings ask for. */
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "host/base/random.h"
#include "host/core/endpoint.h"
#include "host/daemon/locate.h"
#include "host/report/job.h"
#include "host/transport/rdma/config.h"
#include "host/transport/shm/shm.h"
#include "rtl-model/loader.h"

static int add_path(weir_endpoint *endpoint, enum path_kind kind, struct transport *transport)
{
    struct worker *worker = &endpoint->messenger.worker;
    const struct settings *settings = &endpoint->settings;
    const struct memory_config memory = {
        .policy = settings->registration,
        .limit = settings->registration_limit,
        .helper_core = (int64_t)settings->helper_core,
        .unwatched = !settings->registration_watch,
    };
    worker->paths[kind].transport = transport;
    worker->networks += kind != PATH_LOCAL;
    worker->address.has_path[kind] = true;
    memcpy(worker->address.route[kind], transport->contact.route, TRANSPORT_ROUTE_SIZE);
    return memory_open(transport, &memory, &worker->paths[kind].memory);
}

static int open_shm(weir_endpoint *endpoint, const struct transport_config *config)
{
    const struct settings *settings = &endpoint->settings;
    const bool shared = settings->engine == PLACEMENT_EMBEDDED && settings->posted;
    const struct shm_config shm = {settings->single_copy,
                                   shared ? shared_matching_bytes((uint32_t)settings->posted) : 0,
                                   &endpoint->messenger.worker.counters.staged_bytes};
    struct transport *transport;
    const int status = shm_transport_open(config, &shm, &transport);
    endpoint->messenger.worker.address.node = shm_node();
    return status ? status : add_path(endpoint, PATH_LOCAL, transport);
}

/* Without a cache, each registration takes about as long as copying this much. */
enum { UNCACHED_PIN_ABOVE = 256 << 10 };

static int add_card(weir_endpoint *endpoint, struct transport *transport)
{
    struct worker *worker = &endpoint->messenger.worker;
    const struct settings *settings = &endpoint->settings;
    const int status = add_path(endpoint, PATH_NETWORK, transport);
    if (status ||
        (settings->registration_watch && !memory_obstacle(worker->paths[PATH_NETWORK].memory)))
        return status;
    worker->pin_above = UNCACHED_PIN_ABOVE;
    if (!settings->given.tuple_threshold)
        worker->publish_from = SIZE_MAX;
    return WEIR_OK;
}

static int open_rdma(weir_endpoint *endpoint, const struct transport_config *config)
{
    const struct settings *settings = &endpoint->settings;
    const struct rdma_config rdma = rdma_config_from(settings);
    struct transport *transport;
    const int status = rdma_transport_open(config, &rdma, &transport);
    if (!status)
        return add_card(endpoint, transport);
    if (settings->transport != CHOOSE_AUTO || settings->device[0])
        return status;
    /* A job on one node needs no network, and one on several is told when it adds a peer. */
    log_line(status == WEIR_ENOTFOUND ? WEIR_LOG_INFO : WEIR_LOG_WARNING, "no RDMA transport: %s",
             weir_last_error());
    return WEIR_OK;
}

/* That makes all matching dearer, so a dormant path does not count. */
static bool can_publish(const weir_endpoint *endpoint)
{
    const struct path *paths = endpoint->messenger.worker.paths;
    for (size_t kind = 0; kind < PATHS; kind++)
        if (paths[kind].transport &&
            transport_capabilities(paths[kind].transport) & TRANSPORT_CAN_FILL)
            return endpoint->settings.tuple_slots;
    return false;
}

static void match_in_process(weir_endpoint *endpoint)
{
    struct worker *worker = &endpoint->messenger.worker;
    struct transport *local = worker->paths[PATH_LOCAL].transport;
    endpoint->messenger.tagged = &endpoint->messenger.embedded.local.base;
    if (checker_is_present) /* only the general path tells it what was received */
        return;
    worker->straight = local && local->is_shm ? local : NULL;
    worker->plain_below =
        smaller(worker->eager_limit + 1, can_publish(endpoint) ? worker->publish_from : SIZE_MAX);
}

static int start_matcher(weir_endpoint *endpoint, struct match_list posted,
                         struct match_list unexpected)
{
    struct local_matching *local = &endpoint->messenger.embedded.local;
    match_in_process(endpoint);
    return local_matching_open(local, posted, unexpected, can_publish(endpoint),
                               &endpoint->messenger.worker.counters);
}

static int open_embedded(weir_endpoint *endpoint)
{
    struct messenger *messenger = &endpoint->messenger;
    const uint32_t capacity = (uint32_t)endpoint->settings.posted;
    struct hashed **tables = endpoint->tables;
    const struct transport *local = endpoint->messenger.worker.paths[PATH_LOCAL].transport;
    const bool shared = local && local->ops->sharing && local->ops->sharing->memory(local);
    tables[HASHED_POSTED] = shared ? NULL : table_create(HASHED_POSTED, capacity);
    tables[HASHED_UNEXPECTED] =
        table_create(HASHED_UNEXPECTED, (uint32_t)endpoint->settings.unexpected);
    if ((!shared && !tables[HASHED_POSTED]) || !tables[HASHED_UNEXPECTED])
        return FAIL(WEIR_ENOMEM, "out of memory for the engine; lower --posted or --unexpected");
    const struct match_list unexpected = hashed_list(tables[HASHED_UNEXPECTED]);
    if (!shared)
        return start_matcher(endpoint, hashed_list(tables[HASHED_POSTED]), unexpected);
    match_in_process(endpoint);
    return shared_matching_open(&messenger->embedded, capacity, unexpected, can_publish(endpoint));
}

static int open_rtl(weir_endpoint *endpoint)
{
    static _Atomic unsigned waveforms;
    const struct settings *settings = &endpoint->settings;
    char waveform[PATH_MAX] = "";
    uint32_t depth;
    int status = rtl_depth(&depth);
    if (status)
        return status;
    if (settings->rtl_waveform[0])
        snprintf(waveform, sizeof waveform, "%s/%s-%d-%u.vcd", settings->rtl_waveform,
                 endpoint->messenger.worker.address.host, (int)getpid(), waveforms++);
    status = rtl_open(settings->given.posted ? (uint32_t)settings->posted : depth,
                      settings->given.unexpected ? (uint32_t)settings->unexpected : depth, waveform,
                      &endpoint->rtl);
    if (status)
        return status;
    return start_matcher(endpoint, rtl_posted(endpoint->rtl), rtl_unexpected(endpoint->rtl));
}

static int attach_to_daemon(weir_endpoint *endpoint, bool spans_hosts)
{
    const struct settings *settings = &endpoint->settings;
    struct worker *worker = &endpoint->messenger.worker;
    struct address *address = &worker->address;
    struct daemon_contacts daemon;
    if (spans_hosts && !address->has_path[PATH_NETWORK])
        return FAIL(WEIR_EUNREACHABLE,
                    "this job spans hosts, host %s has no RDMA, and TCP does not reach weir-dpu; "
                    "drop --engine dpu",
                    address->host);
    int status = daemon_locate(settings->dpu, &daemon);
    if (status)
        return status;
    /* Senders must reach the daemon as we do, and only the network serves those on other nodes. */
    const bool by_network = daemon.has_network && address->has_path[PATH_NETWORK];
    if (!by_network &&
        !(daemon.has_local && address->has_path[PATH_LOCAL] && daemon.node == address->node))
        return FAIL(WEIR_EUNREACHABLE,
                    "host %s has no transport in common with the weir-dpu at %s; give both the "
                    "same --transport",
                    address->host, settings->dpu);
    const struct transport_contact *contact = by_network ? &daemon.network : &daemon.local;
    status = messenger_attach(
        &endpoint->messenger, &worker->paths[by_network ? PATH_NETWORK : PATH_LOCAL], contact,
        daemon.ticket, settings->given.posted ? settings->posted : LINK_DEFAULT_CAPACITY,
        settings->given.unexpected ? settings->unexpected : LINK_DEFAULT_CAPACITY);
    if (status)
        return status;
    if (!checker_is_present) {
        worker->straight = worker->links.engine->near ? worker->paths[PATH_LOCAL].transport : NULL;
        worker->plain_below =
            smaller(worker->eager_limit + 1, by_network ? worker->publish_from : SIZE_MAX);
    }
    address->has_daemon = true;
    address->daemon = *contact;
    address->has_path[by_network ? PATH_LOCAL : PATH_NETWORK] = false;
    return WEIR_OK;
}

/* Only an engine in this process can be reached by TCP. */
static int open_in_process(weir_endpoint *endpoint, const struct transport_config *config,
                           bool spans_hosts)
{
    const struct settings *settings = &endpoint->settings;
    const int status = settings->transport == CHOOSE_AUTO || settings->transport == CHOOSE_TCP
                           ? tcp_path_open(endpoint, config, spans_hosts)
                           : WEIR_OK;
    if (status)
        return status;
    return settings->engine == PLACEMENT_RTL ? open_rtl(endpoint) : open_embedded(endpoint);
}

static int open_dpu(weir_endpoint *endpoint, const struct transport_config *config,
                    bool spans_hosts)
{
    const int status = attach_to_daemon(endpoint, spans_hosts);
    if (!status || status == WEIR_EVERSION || status == WEIR_EINVAL ||
        endpoint->messenger.worker.status || !endpoint->settings.dpu_fallback)
        return status;
    log_line(WEIR_LOG_WARNING,
             "%s; this endpoint matches in process (--dpu-fallback off makes that an error)",
             weir_last_error());
    endpoint->messenger.worker.counters.dpu_fallbacks++;
    return open_in_process(endpoint, config, spans_hosts);
}

int placement_open(weir_endpoint *endpoint)
{
    struct address *address = &endpoint->messenger.worker.address;
    endpoint->messenger.worker.publish_from = endpoint->settings.tuple_threshold;
    endpoint->messenger.worker.links.exports = endpoint->settings.alias_keys;
    endpoint->messenger.worker.pin_above = TRANSPORT_MAX_PAYLOAD;
    endpoint->messenger.worker.eager_limit = endpoint->settings.eager_limit;
    endpoint->messenger.worker.credits.budget = endpoint->settings.unexpected_memory;
    address->version = WIRE_VERSION;
    address->identity = random_word();
    struct job job;
    job_identify(&job);
    if ((address->has_rank = job.self.rank != NO_RANK)) {
        address->rank = (uint32_t)job.self.rank;
        address->job = job.world;
    }
    gethostname(address->host, sizeof address->host - 1);
    const struct transport_config config = {address->identity, &messenger_handlers,
                                            &endpoint->messenger};
    const unsigned choice = endpoint->settings.transport;
    if (choice == CHOOSE_TCP && endpoint->settings.engine == PLACEMENT_DPU)
        return FAIL(WEIR_EINVAL, "weir-dpu is reached by shared memory or RDMA, not by TCP; drop "
                                 "--engine dpu or --transport tcp");
    int status =
        choice == CHOOSE_SHM || choice == CHOOSE_TCP ? WEIR_OK : open_rdma(endpoint, &config);
    if (!status && (choice == CHOOSE_AUTO || choice == CHOOSE_SHM))
        status = open_shm(endpoint, &config);
    if (status)
        return status;
    return endpoint->settings.engine == PLACEMENT_DPU
               ? open_dpu(endpoint, &config, job.spans_hosts)
               : open_in_process(endpoint, &config, job.spans_hosts);
}

static void close_path(const struct path *path)
{
    if (path->memory)
        memory_close(path->memory);
    if (path->transport)
        path->transport->ops->close(path->transport);
}

void placement_close(weir_endpoint *endpoint)
{
    for (size_t kind = 0; kind < PATHS; kind++)
        close_path(&endpoint->messenger.worker.paths[kind]);
    close_path(&endpoint->messenger.worker.dormant);
    table_destroy(endpoint->tables[HASHED_POSTED]);
    table_destroy(endpoint->tables[HASHED_UNEXPECTED]);
    rtl_close(endpoint->rtl);
}
