/* Timers: wakes a peer that something is waiting for, and notices peers that are gone. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "host/base/random.h"
#include "host/transport/shm/internal.h"

#define LOAN_REVIEW_NS (500 * MILLISECOND)
#define LONGEST_PATIENCE_NS (64 * MILLISECOND)

/* An abstract socket leaves nothing behind. It carries no data: anyone may send, to no effect. */
static socklen_t wake_socket_name(uint64_t number, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    const int length =
        snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "weir-%016" PRIx64, number);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int wake_socket_open(uint64_t *number, int *fd)
{
    /* Not the identity, which is also a key: anyone can list the names of sockets. */
    *number = random_word();
    struct sockaddr_un name;
    const socklen_t length = wake_socket_name(*number, &name);
    *fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (*fd < 0 || bind(*fd, (struct sockaddr *)&name, length) != 0)
        return FAIL(WEIR_ESYSTEM, "cannot open the socket that wakes this endpoint: %s%s",
                    strerror(errno), errno == EMFILE ? "; raise `ulimit -n`" : "");
    return WEIR_OK;
}

/* If it fails, as across network namespaces, the peer's own timer is the fallback. */
void wake_peer(struct shm_connection *connection)
{
    struct sockaddr_un name;
    const socklen_t length = wake_socket_name(connection->peer->wake_socket, &name);
    ring_doorbell(connection);
    sendto(transport_of(connection)->base.wake_fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL,
           (struct sockaddr *)&name, length);
}

void shm_defer(struct connection *base)
{
    ((struct shm_connection *)base)->urgent = false;
}

static bool is_waiting(struct shm_connection *connection, uint32_t peer_read)
{
    if (connection->urgent && (int32_t)(peer_read - connection->urgent_cells) >= 0)
        connection->urgent = false;
    if (connection->urgent_operation &&
        atomic_load(&connection->out->delivered) >= connection->urgent_operation)
        connection->urgent_operation = 0;
    if (connection->blocked && peer_read == connection->cells_sent && !connection->unpublished)
        connection->blocked = false;
    return connection->urgent || connection->urgent_operation || connection->blocked ||
           connection->first ||
           (connection->in &&
            (atomic_load(&connection->in->blocked) || operations_incoming(connection)));
}

/* Returns whether the connection is still waiting for its peer. */
static bool inspect(struct shm_connection *connection, uint64_t now)
{
    if (connection->status)
        return false;
    const uint32_t peer_read = atomic_load(&connection->out->cells_read);
    if (!is_waiting(connection, peer_read)) {
        connection->patience = 0;
        return false;
    }
    const uint64_t mark = (uint64_t)peer_read + connection->cells_read + connection->completed +
                          connection->served + connection->copies;
    if (!connection->patience || mark != connection->mark) {
        connection->mark = mark;
        connection->patience = TRANSPORT_PATIENCE_NS;
    } else if (now >= connection->wake_at) {
        if (connection->in)
            atomic_store(&connection->in->blocked, 0);
        wake_peer(connection);
        connection->patience = smaller(2 * connection->patience, LONGEST_PATIENCE_NS);
    } else {
        return true;
    }
    connection->wake_at = now + connection->patience;
    return true;
}

static void roll_call(struct shm_transport *transport, uint64_t now)
{
    const bool reviews_loans = now >= transport->next_loan_review;
    if (reviews_loans)
        transport->next_loan_review = now + LOAN_REVIEW_NS;
    witnesses_review(transport);
    for (struct shm_connection *each = LIST_FIRST(&transport->connections); each;
         each = LIST_NEXT(each, among_all)) {
        if (each->status || !connection_confirm_alive(each, now))
            continue;
        if (each->in && atomic_load(&each->in->blocked))
            connection_watch(each);
        if (reviews_loans)
            wide_review(each);
    }
    for (uint32_t index = channels_used(transport); index-- > 0;)
        channel_reclaim(transport, index);
}

void watch_tick(struct transport *base, uint64_t now)
{
    struct shm_transport *transport = (struct shm_transport *)base;
    if (now >= transport->next_roll_call) {
        transport->next_roll_call = now + ROLL_CALL_NS;
        roll_call(transport, now);
    }
    for (uint32_t i = 0; i < transport->hot_count; i++)
        if (atomic_load_explicit(&transport->hot[i]->in->blocked, memory_order_relaxed) ||
            transport->hot[i]->working)
            connection_watch(transport->hot[i]);
    for (struct shm_connection *each = LIST_FIRST(&transport->watched), *next; each; each = next) {
        next = LIST_NEXT(each, among_watched);
        if (!inspect(each, now)) {
            LIST_REMOVE(each, among_watched);
            each->watched = false;
        }
    }
}
