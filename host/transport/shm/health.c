/* Whether a connection can go on. Any file may begin its end here, and poll() finishes it. */
#include "host/transport/shm/internal.h"

ASIDE void connection_fail(struct shm_connection *connection, int status, const char *cause)
{
    if (connection->status)
        return;
    connection->status = status;
    connection->cause = cause;
    connection_work(connection);
}

void connection_check_left(struct shm_connection *connection)
{
    int status = connection->in ? atomic_load(&connection->in->left[SENDER]) : 0;
    if (!status && connection->out)
        status = atomic_load(&connection->out->left[RECEIVER]);
    if (!status && connection->peer && atomic_load(&connection->peer->closed))
        status = WEIR_ECLOSED;
    if (status == WEIR_ECLOSED)
        connection_fail(connection, status, CAUSE_CLOSED);
    else if (status == WEIR_ENOMEM)
        connection_fail(connection, WEIR_EPEER,
                        "has dropped the connection for want of address space; raise `ulimit -v`");
    else if (status == WEIR_EACCESS)
        connection_fail(connection, status,
                        "met unmapped memory, a wrong key or an address out of bounds in a "
                        "transfer; check the buffers and their lengths");
    else if (status)
        connection_fail(connection, WEIR_EPEER, "has dropped the connection; see its log");
    else if (connection->out &&
             atomic_load(&connection->peer->unmapped_groups) & group_bit(connection->out_index))
        connection_fail(connection, WEIR_ENOMEM,
                        "has no address space for another peer; raise its `ulimit -v`");
}

bool connection_confirm_alive(struct shm_connection *connection, uint64_t now)
{
    if (now - connection->seen_alive < ROLL_CALL_NS / 2)
        return true;
    /* In this order, a peer that closes and exits is never taken for dead. */
    const bool alive = shm_process_lives((uint32_t)connection->liveness);
    connection_check_left(connection);
    if (!alive)
        connection_fail(connection, WEIR_EPEER, CAUSE_DIED);
    if (!connection->status)
        connection->seen_alive = now;
    return !connection->status;
}
