/* The parts of the transport. Each calls only those above it, and tcp.c calls them all. */
#ifndef WEIR_TRANSPORT_TCP_PARTS_H
#define WEIR_TRANSPORT_TCP_PARTS_H

#include "host/base/error.h"
#include "host/transport/tcp/state.h"

/* sockets.c. Those that return a descriptor return -1 with errno set, and no error text. */

int tcp_socket_reserve_port(struct tcp_transport *transport, const struct tcp_config *config);
/* For the reserved port's sockets, and all later ones. */
int tcp_socket_choose_congestion(struct tcp_transport *transport, const char *wanted);
int tcp_socket_listen(struct tcp_transport *transport);
int tcp_socket_dial(const struct tcp_transport *transport, const struct in6_addr *address,
                    uint16_t port);
/* A socket that reads what it writes. */
int tcp_socket_to_self(const struct tcp_transport *transport);
void tcp_socket_address(int fd, bool of_peer, struct in6_addr *address, uint16_t *port);
bool tcp_socket_host_has_vanished(const struct tcp_transport *transport, int fd);
/* Whether the peer's kernel has all that was written. */
bool tcp_socket_is_drained(int fd);
bool tcp_is_out_of_descriptors(int error);
/* Describes a failure to get a descriptor, and returns its status. */
int tcp_descriptor_failure(int error);

/* events.c: the epoll set, and when wake_fd is readable. */

int tcp_events_open(struct tcp_transport *transport);
void tcp_events_close(struct tcp_transport *transport);
/* False, with errno set, if the kernel has no room. */
bool tcp_events_add(struct tcp_transport *transport, struct watched *watched, uint32_t events);
void tcp_events_change(struct tcp_transport *transport, struct watched *watched, uint32_t events);
/* The descriptor passes to `to`, which waits for input. */
void tcp_events_move(struct tcp_transport *transport, struct watched *from, struct watched *to);
/* Closes the descriptor, if there is one. */
void tcp_events_drop(struct tcp_transport *transport, struct watched *watched);
/* Fills the batch. An entry turns to NULL if its descriptor is dropped or moved. */
void tcp_events_gather(struct tcp_transport *transport, int wait_ms);
void tcp_events_wake_at(struct tcp_transport *transport, uint64_t alarm);
void tcp_events_wake_by(struct tcp_transport *transport, uint64_t deadline);
void tcp_events_run_timers_soon(struct tcp_transport *transport);
void tcp_events_arm(struct tcp_transport *transport);
void tcp_events_note_poll(struct tcp_transport *transport, uint64_t now, bool worked);

/* handshake.c: greetings and their tags. */

/* Both return zero or an errno: EAGAIN if it is too early, and ECONNRESET for a hang-up. */
int tcp_handshake_send(struct handshake *handshake, enum greeting_kind kind);
int tcp_handshake_receive(struct handshake *handshake);
/* Whether the greeting received is of this kind and version, from one who knows the secret. */
bool tcp_handshake_verify(struct handshake *handshake, enum greeting_kind kind);
/* Hides or reveals the dialer's identity. */
uint64_t tcp_handshake_seal(const struct handshake *handshake, uint64_t identity);
void tcp_caller_drop(struct tcp_transport *transport, struct caller *caller);
/* Frees a descriptor by dropping the oldest caller that has shown nothing, if there is one. */
bool tcp_caller_evict(struct tcp_transport *transport);

/* outbox.c. None of these runs a handler. */

/* Returns what the emulation's send hook does, or WEIR_ENOMEM. */
int tcp_outbox_put(struct tcp_connection *connection, enum tcp_frame_kind kind,
                   const struct transport_header *header, const void *data, size_t length);
/* Writes what the socket takes, with at most `most` borrowed bytes. False if it took nothing. */
bool tcp_outbox_flush(struct tcp_connection *connection, size_t most);
/* Stops reading borrowed memory, by copying the rest. False if there is no memory for that. */
bool tcp_outbox_copy_borrowed(struct tcp_connection *connection);
void tcp_outbox_discard(struct tcp_connection *connection);

static inline size_t outbox_bytes(const struct outbox *outbox)
{
    return outbox->tail - outbox->head + outbox->borrowed_length;
}

/* slots.c */

int tcp_slot_open(struct connection *connection, const struct transport_region *region,
                  void *buffer, size_t length, struct transport_slot **result);
void tcp_slot_close(struct transport *transport, struct transport_slot *base);
/* NULL unless this peer may fill it so. Nobody may afterwards. */
struct transport_slot *tcp_slot_take(struct tcp_connection *connection, uint32_t name,
                                     uint64_t address, uint64_t length);

/* connection.c */

struct tcp_connection *tcp_connection_find(struct tcp_transport *transport, uint64_t identity);
struct tcp_connection *tcp_connection_create(struct tcp_transport *transport, uint64_t identity);
/* Takes the socket. */
void tcp_connection_open(struct tcp_connection *connection, struct watched *socket);
void tcp_connection_make_ready(struct tcp_connection *connection);
/* The first failure counts. A poll then reports it. */
__attribute__((cold, format(printf, 3, 4))) void
tcp_connection_fail(struct tcp_connection *connection, int status, const char *format, ...);
void tcp_connection_fail_for_memory(struct tcp_connection *connection);
void tcp_connection_close_socket(struct tcp_connection *connection);
/* Tells the emulation of data that has left, and takes over its failure. It may run handlers. */
void tcp_connection_settle(struct tcp_connection *connection);
/* Serves those on the ready list. Only this and tcp_connection_disconnect() free a connection. */
int tcp_connections_serve(struct tcp_transport *transport);
void tcp_connection_disconnect(struct tcp_connection *connection);
void tcp_connections_check_hosts(struct tcp_transport *transport);
int tcp_connection_send(struct connection *base, const struct transport_header *header,
                        const void *payload, size_t length, unsigned flags);
void tcp_connection_submit(struct connection *base, struct transport_operation *operation);
void tcp_connections_release_memory(struct tcp_transport *transport,
                                    const struct transport_region *region);

/* inbox.c */

/* Reads a bounded amount, and delivers it. False if there was nothing. */
bool tcp_inbox_read(struct tcp_connection *connection);

/* dial.c: finds a path to a peer. */

int tcp_dial_start(struct tcp_connection *connection, const struct route *route);
void tcp_dial_event(struct watched *socket);
void tcp_dials_run_timers(struct tcp_transport *transport, uint64_t now, bool checkup);
/* Whether the peer may be taking one of the dial's sockets for the connection. */
bool tcp_dial_has_committed(const struct dial *dial);
void tcp_dial_stop(struct tcp_connection *connection);

/* accept.c: admits peers. */

int tcp_accept_start(struct tcp_transport *transport);
void tcp_accept_callers(struct tcp_transport *transport, uint64_t now);
void tcp_accept_event(struct tcp_transport *transport, struct watched *socket);
/* Returns when the next caller is due to be dropped, or UINT64_MAX. */
uint64_t tcp_accept_run_timers(struct tcp_transport *transport, uint64_t now);
void tcp_accept_stop(struct tcp_transport *transport);

#endif
