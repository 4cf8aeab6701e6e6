#include "tests/rdma/crowd.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/transport/rdma/parts.h"

#define HELLO_INTERVAL (500 * MILLISECOND)
#define LEAVING_WAIT (30 * SECOND)

enum { DEPTH = 8, JOINING_AT_ONCE = 96, SERIAL = 1, BATCH = 16 };

struct member {
    struct host *host;
    struct ibv_qp *queue_pair, *target;
    struct wire_mailbox *mailbox;
    struct wire_profile profile; /* the server's */
    struct wire_answer answer;
    uint32_t their_token, used, limit, granted, in_flight;
    uint64_t repeat_at;
    bool linked, joined, hungry, ended;
};

struct host {
    struct rdma *rdma; /* never polled: it only lends its queues */
    struct rdma_destination *server;
    struct ibv_cq *completions;
    struct rdma_block mailboxes;
    struct member *members;
    unsigned count, in_flight;
};

struct crowd {
    uint64_t identity;
    struct wire_route route;
    crowd_handler *handler;
    void *context;
    struct host *hosts;
    struct member *members;
    unsigned host_count, count;
    unsigned oldest_joining, begun, joined, ended;
};

static void require(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "the crowd cannot %s: %m (%s)\n", what, weir_last_error());
    exit(EXIT_FAILURE);
}

/* Its low half, which every message carries, tells the members of a host apart. */
static uint32_t token_of(const struct member *member)
{
    return UINT32_C(1) << 31 | (uint32_t)(member - member->host->members);
}

static void open_host(struct crowd *crowd, struct host *host, enum rdma_kind kind)
{
    static const struct transport_handlers none;
    char number[16];
    snprintf(number, sizeof number, "%td", CROWD_FIRST_HOST + (host - crowd->hosts));
    setenv("MLX5_MODEL_HOST", number, 1);
    struct rdma_config config = RDMA_CONFIG_DEFAULT;
    config.kind = kind;
    config.slots = 0;
    struct transport *transport;
    require(!rdma_transport_open(&(struct transport_config){1, &none, NULL}, &config, &transport),
            "open a transport");
    struct rdma *rdma = host->rdma = rdma_of(transport);
    host->server = rdma_destination_open(rdma, &crowd->route);
    host->completions = rdma_create_completion_queue(rdma, host->count * DEPTH, NULL);
    require(host->server && host->completions &&
                !rdma_block_open(rdma, host->count * sizeof(struct wire_mailbox),
                                 IBV_ACCESS_REMOTE_READ, &host->mailboxes),
            "set up a host");
    for (unsigned index = 0; index < host->count; index++) {
        struct wire_mailbox *mailbox = (struct wire_mailbox *)host->mailboxes.memory + index;
        mailbox->serial = SERIAL;
        host->members[index] =
            (struct member){host, .mailbox = mailbox, .granted = RDMA_RESTING_CREDITS};
    }
}

struct crowd *crowd_open(const struct transport_contact *server, enum rdma_kind kind,
                         unsigned members, unsigned per_host, crowd_handler *handler, void *context)
{
    const unsigned hosts = (members + per_host - 1) / per_host;
    struct crowd *crowd = malloc(sizeof *crowd);
    require(crowd && hosts <= CROWD_MOST_HOSTS && per_host <= UINT16_MAX, "have so many");
    *crowd = (struct crowd){.identity = server->identity,
                            .handler = handler,
                            .context = context,
                            .hosts = calloc(hosts, sizeof(struct host)),
                            .members = calloc(members, sizeof(struct member)),
                            .host_count = hosts,
                            .count = members};
    require(crowd->hosts && crowd->members, "get memory");
    memcpy(&crowd->route, server->route, sizeof crowd->route);
    for (unsigned index = 0; index < hosts; index++) {
        const unsigned first = index * per_host;
        crowd->hosts[index].members = crowd->members + first;
        crowd->hosts[index].count = smaller(per_host, members - first);
        open_host(crowd, &crowd->hosts[index], kind);
    }
    return crowd;
}

static void tell(struct crowd *crowd, const struct member *member, enum wire_datagram_kind kind)
{
    const struct host *host = member->host;
    struct wire_datagram datagram = {
        .envelope = {WIRE_MAGIC, WIRE_VERSION, kind,
                     CROWD_IDENTITY + (uint64_t)(member - crowd->members), crowd->identity,
                     token_of(member), member->their_token, host->rdma->route, "crowd"},
        .hello = {host->rdma->profile, .answer = member->answer, .limit = member->granted,
                  .serial = SERIAL}};
    datagram.hello.profile.mailbox = (uintptr_t)member->mailbox;
    datagram.hello.profile.mailbox_key = host->mailboxes.registration->rkey;
    if (!member->linked)
        datagram.hello.offer = (struct wire_offer){1, member->queue_pair->qp_num, 0, 0};
    rdma_datagram_send(host->server, &crowd->route, &datagram);
}

static void begin(struct member *member)
{
    const struct rdma *rdma = member->host->rdma;
    struct ibv_qp_init_attr_ex attributes = {
        .qp_type = rdma->xrc ? IBV_QPT_XRC_SEND : IBV_QPT_RC,
        .send_cq = member->host->completions,
        .recv_cq = rdma->xrc ? NULL : rdma->arrivals,
        .srq = rdma->xrc ? NULL : rdma->receive_queue,
        .cap = {.max_send_wr = DEPTH,
                .max_send_sge = 2,
                .max_inline_data = sizeof(struct wire_message) + CROWD_MOST_PAYLOAD},
        .comp_mask = IBV_QP_INIT_ATTR_PD,
        .pd = rdma->protection,
    };
    member->queue_pair = ibv_create_qp_ex(rdma->device, &attributes);
    require(member->queue_pair, "create a queue pair");
}

static void join(struct crowd *crowd, struct member *member, struct ibv_qp *queue_pair,
                 const struct wire_offer *theirs)
{
    require(queue_pair && rdma_join_queue_pair(member->host->rdma, queue_pair, &crowd->route,
                                               &member->profile, theirs, 0),
            "join a queue pair");
}

/* A target that the server names was made by another member of this host. */
static uint32_t answer(struct crowd *crowd, struct member *member, const struct wire_offer *offer)
{
    struct rdma *rdma = member->host->rdma;
    if (offer->target)
        return offer->target;
    if (member->target)
        ibv_destroy_qp(member->target);
    member->target = rdma->xrc ? rdma_create_target(rdma) : NULL;
    struct ibv_qp *responder = rdma->xrc ? member->target : member->queue_pair;
    join(crowd, member, responder, offer);
    return responder->qp_num;
}

static void take_hello(struct crowd *crowd, struct member *member,
                       const struct wire_datagram *datagram)
{
    const struct wire_hello *hello = &datagram->hello;
    if (!member->their_token) {
        member->their_token = datagram->envelope.from_token;
        member->profile = hello->profile;
        member->limit = hello->limit;
    }
    if (hello->offer.round > member->answer.round)
        member->answer =
            (struct wire_answer){hello->offer.round, answer(crowd, member, &hello->offer)};
    if (hello->answer.round && !member->linked && member->host->rdma->xrc)
        join(crowd, member, member->queue_pair,
             &(struct wire_offer){.queue_pair = hello->answer.target});
    member->linked |= hello->answer.round != 0;
    if (hello->offer.round)
        tell(crowd, member, WIRE_HELLO);
    if (!member->joined && member->linked && member->answer.round) {
        member->joined = true;
        crowd->joined++;
    }
}

static void end(struct crowd *crowd, struct member *member)
{
    crowd->ended += !member->ended;
    member->ended = true;
}

static void take_datagram(struct crowd *crowd, const struct wire_datagram *datagram)
{
    const uint64_t index = datagram->envelope.to - CROWD_IDENTITY;
    require(index < crowd->begun, "tell whom a datagram is for");
    struct member *member = &crowd->members[index];
    if (datagram->envelope.kind == WIRE_HELLO) {
        take_hello(crowd, member, datagram);
    } else if (datagram->envelope.kind == WIRE_CLOSE) {
        if (!member->joined)
            fprintf(stderr, "the server refuses: %s\n", datagram->close.cause);
        require(member->joined, "connect");
        end(crowd, member);
        tell(crowd, member, WIRE_CLOSED);
    }
}

static bool post(struct member *member, enum wire_message_kind kind,
                 const struct transport_header *header, const void *payload, size_t length)
{
    if (!member->linked || member->ended || member->in_flight == DEPTH)
        return false;
    const struct wire_message message = {member->mailbox->consumed + RDMA_RESTING_CREDITS,
                                         (uint16_t)member->their_token, kind, member->hungry,
                                         *header};
    struct ibv_sge pieces[] = {rdma_piece(&message, sizeof message, 0),
                               rdma_piece(payload, length, 0)};
    struct ibv_send_wr *bad, request = {.wr_id = (uint64_t)(member - member->host->members),
                                        .sg_list = pieces,
                                        .num_sge = length ? 2 : 1,
                                        .opcode = IBV_WR_SEND,
                                        .send_flags = IBV_SEND_INLINE | IBV_SEND_SIGNALED,
                                        .qp_type.xrc.remote_srqn = member->profile.queue};
    require(!ibv_post_send(member->queue_pair, &request, &bad), "post a message");
    member->granted = message.limit;
    member->hungry = false;
    member->in_flight++;
    member->host->in_flight++;
    return true;
}

static void grant_credits(struct member *member)
{
    if (member->mailbox->consumed + RDMA_RESTING_CREDITS - member->granted >=
        RDMA_RESTING_CREDITS / 2)
        post(member, WIRE_CREDITS, &(struct transport_header){{0}}, NULL, 0);
}

static void take_arrival(struct crowd *crowd, struct host *host, const struct rdma_arrival *arrival)
{
    const struct ibv_sge buffer = rdma_buffer(host->rdma, arrival->buffer);
    const struct wire_message *message = rdma_piece_address(&buffer);
    require(!arrival->status && !arrival->is_immediate && message->token < host->count,
            "take what has arrived");
    struct member *member = &host->members[message->token];
    if (rdma_before(member->limit, message->limit))
        member->limit = message->limit;
    if (message->kind == WIRE_MESSAGE) {
        member->mailbox->consumed++;
        crowd->handler(crowd->context, (unsigned)(member - crowd->members), &message->header,
                       message + 1, arrival->length - sizeof *message);
    } else if (message->kind == WIRE_RELEASE) {
        member->mailbox->consumed += (uint32_t)message->header.word[0];
    } else if (message->kind == WIRE_FIN) {
        end(crowd, member);
    }
    host->rdma->path->return_buffer(host->rdma, arrival->buffer);
    grant_credits(member);
}

static int poll_host(struct crowd *crowd, struct host *host)
{
    struct rdma *rdma = host->rdma;
    struct ibv_wc completions[BATCH];
    int done = host->in_flight ? ibv_poll_cq(host->completions, BATCH, completions) : 0;
    for (int index = 0; index < done; index++) {
        struct member *member = &host->members[completions[index].wr_id];
        if (completions[index].status != IBV_WC_SUCCESS)
            end(crowd, member);
        member->in_flight--;
        host->in_flight--;
        grant_credits(member);
    }
    for (struct rdma_arrival arrival; rdma->path->next_arrival(rdma, &arrival); done++)
        take_arrival(crowd, host, &arrival);
    struct wire_datagram datagram;
    for (size_t length; rdma_datagram_receive(rdma, &datagram, &length); done++)
        take_datagram(crowd, &datagram);
    return done;
}

int crowd_poll(struct crowd *crowd)
{
    int done = 0;
    for (unsigned index = 0; index < crowd->host_count; index++)
        done += poll_host(crowd, &crowd->hosts[index]);
    while (crowd->oldest_joining < crowd->begun && crowd->members[crowd->oldest_joining].joined)
        crowd->oldest_joining++;
    const uint64_t now = now_ns();
    if (crowd->begun < crowd->count && crowd->begun - crowd->joined < JOINING_AT_ONCE) {
        begin(&crowd->members[crowd->begun++]);
        done++;
    }
    for (unsigned index = crowd->oldest_joining; index < crowd->begun; index++) {
        struct member *member = &crowd->members[index];
        if (member->linked || now < member->repeat_at)
            continue;
        member->repeat_at = now + HELLO_INTERVAL;
        tell(crowd, member, WIRE_HELLO);
    }
    return done;
}

unsigned crowd_joined(const struct crowd *crowd)
{
    return crowd->joined;
}

unsigned crowd_ended(const struct crowd *crowd)
{
    return crowd->ended;
}

bool crowd_send(struct crowd *crowd, unsigned member, const struct transport_header *header,
                const void *payload, size_t length)
{
    struct member *sender = &crowd->members[member];
    require(length <= CROWD_MOST_PAYLOAD, "send so much");
    if (!rdma_before(sender->used, sender->limit)) {
        sender->hungry = sender->linked;
        return false;
    }
    const bool sent = post(sender, WIRE_MESSAGE, header, payload, length);
    sender->used += sent;
    return sent;
}

static void await_room(struct crowd *crowd, const unsigned *in_flight, unsigned most,
                       uint64_t deadline)
{
    while (*in_flight > most && now_ns() < deadline)
        if (!crowd_poll(crowd))
            sched_yield();
}

void crowd_close(struct crowd *crowd)
{
    const uint64_t deadline = now_ns() + LEAVING_WAIT;
    crowd->count = crowd->begun;
    for (struct member *member = crowd->members; member < crowd->members + crowd->begun; member++) {
        await_room(crowd, &member->in_flight, DEPTH - 1, deadline);
        post(member, WIRE_FIN, &(struct transport_header){{0}}, NULL, 0);
        member->ended = true;
    }
    for (unsigned index = 0; index < crowd->host_count; index++)
        await_room(crowd, &crowd->hosts[index].in_flight, 0, deadline);
    for (struct member *member = crowd->members; member < crowd->members + crowd->begun; member++) {
        ibv_destroy_qp(member->queue_pair);
        if (member->target)
            ibv_destroy_qp(member->target);
    }
    for (struct host *host = crowd->hosts; host < crowd->hosts + crowd->host_count; host++) {
        ibv_destroy_cq(host->completions);
        rdma_block_close(&host->mailboxes);
        rdma_destination_release(host->server);
        host->rdma->transport.ops->close(&host->rdma->transport);
    }
    free(crowd->members);
    free(crowd->hosts);
    free(crowd);
}
