/*
 * Tries a peer's addresses, the most promising first. Each gets a short lead over the next, and the
 * first on which the peer proves itself wins.
 *
 * The time limit runs only while no address has a TCP connection. A kernel that has taken one
 * may belong to a peer that is stopped or busy, and that is no reason to give up.
 *
 * A port that was dormant when its peer gave out the contact may refuse because it still is. It is
 * called again, less and less often, for as long as a silent host would be waited for.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/base/random.h"
#include "host/transport/tcp/parts.h"

#define LEAD_NS (100 * MILLISECOND)
#define RETRY_NS (100 * MILLISECOND)
#define LONGEST_COUNTED_NS (500 * MILLISECOND) /* in a longer gap, this process was stopped */

/* A listener that is flooded hangs up on some of its callers. One that always does is not ours. */
enum { MAX_HANGUPS = 20 };

struct attempt {
    struct handshake handshake;
    struct dial *dial;
    struct in6_addr address;
    uint64_t due;
    int error; /* how it last failed */
    unsigned hangups;
};

struct dial {
    struct tcp_connection *connection;
    LIST_ENTRY(dial) link;
    uint16_t port;
    uint64_t started, last_timer, waited;
    bool warned, dormant;
    unsigned count;
    struct attempt attempts[];
};

#define FOR_EACH_ATTEMPT(attempt, dial)                                                            \
    for (__auto_type(attempt) = &(dial)->attempts[0];                                              \
         (attempt) < (dial)->attempts + (dial)->count; (attempt)++)

static bool is_under_way(const struct attempt *attempt)
{
    return attempt->handshake.socket.fd >= 0;
}

static bool may_be_dormant(const struct attempt *attempt)
{
    return attempt->error == ECONNREFUSED && attempt->dial->dormant;
}

/* Some host has said that the endpoint is not there. */
static bool is_denied(const struct attempt *attempt)
{
    return (attempt->error == ECONNREFUSED && !may_be_dormant(attempt)) ||
           attempt->error == EPROTO || attempt->hangups >= MAX_HANGUPS;
}

bool tcp_dial_has_committed(const struct dial *dial)
{
    FOR_EACH_ATTEMPT (attempt, dial)
        if (is_under_way(attempt) && attempt->handshake.sent == GREETING_PROOF)
            return true;
    return false;
}

static void hang_up(struct attempt *attempt)
{
    struct handshake *handshake = &attempt->handshake;
    /* The peer may have a connection by now, and must not take this for a death. */
    if (is_under_way(attempt) && handshake->sent == GREETING_PROOF) {
        const struct tcp_frame goodbye = frame_in_order((struct tcp_frame){.kind = TCP_GOODBYE});
        send(handshake->socket.fd, &goodbye, sizeof goodbye, MSG_NOSIGNAL);
    }
    tcp_events_drop(transport_of(attempt->dial->connection), &handshake->socket);
}

void tcp_dial_stop(struct tcp_connection *connection)
{
    struct dial *dial = connection->dial;
    if (!dial)
        return;
    FOR_EACH_ATTEMPT (attempt, dial)
        hang_up(attempt);
    LIST_REMOVE(dial, link);
    free(dial);
    connection->dial = NULL;
}

static void fail_attempt(struct attempt *attempt, int error)
{
    hang_up(attempt);
    attempt->error = error;
    attempt->hangups += error == ECONNRESET;
    const uint64_t now = now_ns();
    const uint64_t pause =
        may_be_dormant(attempt) ? smaller((now - attempt->dial->started) / 8, SECOND) : RETRY_NS;
    attempt->due = is_denied(attempt) ? UINT64_MAX : now + pause;
    /* The next address that has not been tried need not wait for its turn. */
    FOR_EACH_ATTEMPT (other, attempt->dial) {
        if (!other->error && !is_under_way(other)) {
            other->due = 0;
            break;
        }
    }
}

static const char *describe(const struct attempt *attempt)
{
    if (is_under_way(attempt) && attempt->handshake.sent)
        return "connected";
    switch (attempt->error) {
    case 0:
    case ETIMEDOUT:
        return "no answer";
    case EPROTO:
        return "another program answers";
    case EALREADY:
        return "the peer still holds an earlier connection";
    case EAFNOSUPPORT:
        return "this side does not use that version of IP";
    default:
        return strerror(attempt->error);
    }
}

struct tried {
    char text[ERROR_TEXT_SIZE];
};

static struct tried list_attempts(const struct dial *dial)
{
    struct tried tried;
    size_t used = (size_t)snprintf(tried.text, sizeof tried.text, "TCP port %u of", dial->port);
    for (unsigned i = 0; i < dial->count && used < sizeof tried.text; i++)
        used += (size_t)snprintf(tried.text + used, sizeof tried.text - used, "%s %s (%s)",
                                 i ? "," : "", tcp_address_text(&dial->attempts[i].address).text,
                                 describe(&dial->attempts[i]));
    return tried;
}

/* Returns zero, or the errno of a lack that no other address would mend. */
static int launch(struct attempt *attempt)
{
    const struct dial *dial = attempt->dial;
    struct tcp_transport *transport = transport_of(dial->connection);
    struct handshake *handshake = &attempt->handshake;
    int fd;
    while ((fd = tcp_socket_dial(transport, &attempt->address, dial->port)) < 0 &&
           tcp_is_out_of_descriptors(errno) && tcp_caller_evict(transport))
        continue;
    *handshake = (struct handshake){.socket = {fd, ROLE_ATTEMPT, 0},
                                    .secret = dial->connection->base.identity};
    if (fd < 0 || !tcp_events_add(transport, &handshake->socket, EPOLLOUT)) {
        const int error = errno;
        fail_attempt(attempt, error);
        return fd >= 0 || tcp_is_out_of_descriptors(error) ? error : 0;
    }
    struct transcript *transcript = &handshake->transcript;
    *transcript = (struct transcript){.listener = attempt->address,
                                      .port = htole64(dial->port),
                                      .dialer_nonce = {random_word(), random_word()}};
    transcript->sealed_identity =
        tcp_handshake_seal(handshake, htole64(transport->base.contact.identity));
    return 0;
}

int tcp_dial_start(struct tcp_connection *connection, const struct route *route)
{
    struct dial *dial = calloc(1, sizeof *dial + route->count * sizeof *dial->attempts);
    if (!dial)
        return FAIL(WEIR_ENOMEM, "out of memory for a TCP connection");
    dial->connection = connection;
    dial->port = route->port;
    dial->dormant = route->dormant;
    dial->started = dial->last_timer = now_ns();
    dial->count = route->count;
    for (unsigned i = 0; i < route->count; i++)
        dial->attempts[i] = (struct attempt){.handshake.socket.fd = -1,
                                             .dial = dial,
                                             .address = route->addresses[i],
                                             .due = dial->started + i * LEAD_NS};
    connection->dial = dial;
    LIST_INSERT_HEAD(&transport_of(connection)->dials, dial, link);
    const int error = launch(dial->attempts);
    return error ? tcp_descriptor_failure(error) : WEIR_OK;
}

/* Returns zero or an errno, as tcp_handshake_receive() does. It may stop the dial, and return zero.
 */
static int take_greeting(struct attempt *attempt)
{
    struct handshake *handshake = &attempt->handshake;
    struct tcp_connection *connection = attempt->dial->connection;
    const bool has_proved = handshake->sent == GREETING_PROOF;
    if (!has_proved && tcp_handshake_verify(handshake, GREETING_CHALLENGE))
        return tcp_dial_has_committed(attempt->dial)
                   ? EALREADY
                   : tcp_handshake_send(handshake, GREETING_PROOF);
    if (has_proved && tcp_handshake_verify(handshake, GREETING_LATER))
        return EALREADY;
    if (has_proved && tcp_handshake_verify(handshake, GREETING_WELCOME))
        tcp_connection_open(connection, &handshake->socket);
    else if (handshake->incoming.kind == GREETING_FULL)
        return EUSERS;
    else if (handshake->incoming.kind == GREETING_OTHER_VERSION)
        return EPROTONOSUPPORT;
    else
        return EPROTO;
    tcp_dial_stop(connection);
    return 0;
}

void tcp_dial_event(struct watched *socket)
{
    struct attempt *attempt = CONTAINER_OF(socket, struct attempt, handshake.socket);
    struct handshake *handshake = &attempt->handshake;
    int error;
    if (!handshake->sent) {
        if (!(error = tcp_handshake_send(handshake, GREETING_HELLO)))
            tcp_events_change(transport_of(attempt->dial->connection), socket, EPOLLIN);
    } else if (!(error = tcp_handshake_receive(handshake))) {
        error = take_greeting(attempt);
    }
    if (error && error != EAGAIN)
        fail_attempt(attempt, error);
}

/* If the host is known to be reachable, silence is an outage, and gets the time that those get. */
static bool is_outage(const struct dial *dial)
{
    const struct tcp_connection *other;
    LIST_FOREACH (other, &transport_of(dial->connection)->connections, link)
        FOR_EACH_ATTEMPT (attempt, dial)
            if (!other->status && !other->dial && !is_denied(attempt) &&
                IN6_ARE_ADDR_EQUAL(&other->address, &attempt->address))
                return true;
    return false;
}

/* Fails the connection, if there is no hope left. */
static void judge(struct dial *dial, uint64_t now)
{
    struct tcp_connection *connection = dial->connection;
    const struct tcp_transport *transport = transport_of(connection);
    bool connected = false, hopeful = false, denied = false, full = false, other_version = false;
    bool dormant = false;
    FOR_EACH_ATTEMPT (attempt, dial) {
        dormant |= may_be_dormant(attempt);
        connected |= is_under_way(attempt) && attempt->handshake.sent;
        denied |= is_denied(attempt);
        full |= attempt->error == EUSERS;
        other_version |= attempt->error == EPROTONOSUPPORT;
        hopeful |= !attempt->error || may_be_dormant(attempt) || attempt->error == EALREADY ||
                   attempt->error == ETIMEDOUT ||
                   (attempt->error == ECONNRESET && !is_denied(attempt));
    }
    if (!connected)
        dial->waited += smaller(now - dial->last_timer, LONGEST_COUNTED_NS);
    dial->last_timer = now;
    const bool late = dial->waited >= transport->connect_ns &&
                      (dial->waited >= transport->timeout_ns || !(dormant || is_outage(dial)));
    if (connected) {
        if (!dial->warned && now - dial->started >= transport->timeout_ns) {
            dial->warned = true;
            log_line(WEIR_LOG_WARNING, "still waiting for a peer, which may be stopped, at %s",
                     list_attempts(dial).text);
        }
    } else if (full && (late || !hopeful)) {
        tcp_connection_fail(
            connection, WEIR_ELIMIT,
            "has run out of file descriptors, and TCP needs one for each peer; raise "
            "`ulimit -n` there");
    } else if (other_version && (late || !hopeful)) {
        tcp_connection_fail(
            connection, WEIR_EVERSION,
            "speaks another version of Weir's TCP protocol; run the same release on "
            "every host");
    } else if (dormant && late) {
        tcp_connection_fail(
            connection, WEIR_EUNREACHABLE,
            "has gone, or has not added this endpoint and so does not listen: tried "
            "%s; have it call weir_listen(), or give it --tcp-listen always",
            list_attempts(dial).text);
    } else if (denied && (late || !hopeful)) {
        tcp_connection_fail(connection, WEIR_EUNREACHABLE, "has gone, unless a firewall rejects %s",
                            list_attempts(dial).text);
    } else if (late) {
        tcp_connection_fail(connection, WEIR_EUNREACHABLE,
                            "cannot be reached: tried %s; name a network that the hosts share with "
                            "--interface, or open the port",
                            list_attempts(dial).text);
    }
}

static void run_timers(struct dial *dial, uint64_t now, bool checkup)
{
    struct tcp_connection *connection = dial->connection;
    int error = 0;
    bool under_way = false;
    judge(dial, now);
    FOR_EACH_ATTEMPT (attempt, dial) {
        if (!is_under_way(attempt)) {
            if (attempt->due <= now && !error && !connection->status &&
                !tcp_dial_has_committed(dial))
                error = launch(attempt);
        } else if (checkup && attempt->handshake.sent &&
                   tcp_socket_host_has_vanished(transport_of(connection),
                                                attempt->handshake.socket.fd)) {
            fail_attempt(attempt, ETIMEDOUT);
        }
        under_way |= is_under_way(attempt);
    }
    if (error && !under_way) {
        const int status = tcp_descriptor_failure(error);
        tcp_connection_fail(connection, status, "cannot be reached: %s", weir_last_error());
    }
    if (connection->status)
        tcp_dial_stop(connection);
}

void tcp_dials_run_timers(struct tcp_transport *transport, uint64_t now, bool checkup)
{
    for (struct dial *next = LIST_FIRST(&transport->dials), *dial; (dial = next);) {
        next = LIST_NEXT(dial, link);
        run_timers(dial, larger(now, dial->last_timer), checkup);
    }
}
