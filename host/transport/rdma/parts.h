/* What the files of the RDMA transports call in one another. Each calls only those above it. */
#ifndef WEIR_TRANSPORT_RDMA_PARTS_H
#define WEIR_TRANSPORT_RDMA_PARTS_H

#include "host/transport/rdma/state.h"

/* pinning.c */

void rdma_prepare_for_fork(void);
int rdma_block_open(struct rdma *rdma, size_t size, unsigned access, struct rdma_block *block);
void rdma_block_close(struct rdma_block *block);
/* Counts a queue that the driver pins, in `*total` and for the process. */
void rdma_count_queue(size_t *total, size_t entries, size_t entry_size);
void rdma_count_pages(size_t *total, size_t bytes);
void rdma_uncount(size_t total);
int rdma_register(struct transport *transport, void *address, size_t length, unsigned access,
                  struct transport_region **region);
void rdma_deregister(struct transport *transport, struct transport_region *region);

/* queues.c: the verbs objects. Those that return a pointer or a bool leave the cause in errno. */

struct ibv_cq *rdma_create_completion_queue(struct rdma *rdma, unsigned entries,
                                            struct ibv_comp_channel *channel);
struct ibv_srq *rdma_create_receive_queue(struct rdma *rdma, unsigned entries, unsigned pieces,
                                          struct ibv_cq *arrivals, uint32_t *number);
struct ibv_qp *rdma_create_target(struct rdma *rdma);
/* Keeps another endpoint's target alive, if it exists and is joined to the queue pair `sender`. */
struct ibv_qp *rdma_hold_target(struct rdma *rdma, uint32_t number, const struct wire_route *route,
                                uint32_t sender);
void rdma_release_target(struct ibv_qp *target);
bool rdma_join_queue_pair(struct rdma *rdma, struct ibv_qp *queue_pair,
                          const struct wire_route *route, const struct wire_profile *profile,
                          const struct wire_offer *theirs, uint32_t sequence);
/* The same, but the other end may make only these kinds of request. */
bool rdma_join_with_access(struct rdma *rdma, struct ibv_qp *queue_pair,
                           const struct wire_route *route, const struct wire_profile *profile,
                           const struct wire_offer *theirs, uint32_t sequence, unsigned access);
/* Describes the failure of a join. WEIR_EAGAIN if it may pass with an outage. */
int rdma_join_error(const struct rdma *rdma);
bool rdma_join_locally(struct rdma *rdma, struct ibv_qp *queue_pair, const struct ibv_qp *other);
void rdma_halt_queue_pair(struct ibv_qp *queue_pair);
void rdma_domain_open(struct rdma *rdma);
void rdma_domain_close(struct rdma *rdma);

/* buffers.c */

uint32_t rdma_most_buffers(const struct rdma *rdma);
/* Makes the receive queue hold so many in all, or as many as it can. */
int rdma_buffers_reserve(struct rdma *rdma, uint32_t wanted);
/* The same, where it is no error to fail. Returns whether it does hold so many. */
bool rdma_buffers_grow(struct rdma *rdma, uint32_t wanted);
/* Asks the card for one event when few are left. */
void rdma_buffers_watch(struct rdma *rdma);

/* mailbox.c */

int rdma_mailbox_open(struct rdma_peer *peer);
void rdma_mailbox_close(struct rdma_peer *peer);
void rdma_mailbox_pages_close(struct rdma *rdma);

/* destination.c */

/* NULL if there is no memory. */
struct rdma_destination *rdma_destination_open(struct rdma *rdma, const struct wire_route *route);
void rdma_destination_release(struct rdma_destination *destination);
/* Whether it has its address handle. If not, it tries for one, and may have it next time. */
bool rdma_destination_resolve(struct rdma_destination *destination);
/* WEIR_EUNREACHABLE once it is clear that there will be none. */
int rdma_destination_check(const struct rdma_destination *destination);
/* Remembers an endpoint there as a witness. */
void rdma_destination_note(struct rdma_destination *destination, uint64_t identity,
                           const struct wire_route *route);
void rdma_expect(struct transport *transport, const struct transport_contact *contact);
void rdma_lookups_reap(struct rdma *rdma, bool all);
void rdma_destinations_close(struct rdma *rdma);

/* datagram.c */

int rdma_datagrams_open(struct rdma *rdma);
void rdma_datagrams_close(struct rdma *rdma);
int rdma_datagrams_fd(const struct rdma *rdma);
void rdma_datagrams_rearm(struct rdma *rdma);
bool rdma_datagrams_sent(struct rdma *rdma);
/* It may be lost. `destination` is that of `route`. */
void rdma_datagram_send(struct rdma_destination *destination, const struct wire_route *route,
                        const struct wire_datagram *datagram);
/* False if none is waiting. */
bool rdma_datagram_receive(struct rdma *rdma, struct wire_datagram *datagram, size_t *length);

/* liveness.c */

int rdma_liveness_open(struct rdma *rdma);
enum rdma_presence { RDMA_ELSEWHERE, RDMA_PRESENT, RDMA_ABSENT };
/* What this host's kernel says of the endpoint at a route. */
enum rdma_presence rdma_presence(const struct rdma *rdma, const struct wire_route *route);

/* control.c */

/* Sends the peer a datagram of this kind. */
void rdma_tell(struct rdma_peer *peer, enum wire_datagram_kind kind);
/* Answers a datagram that belongs to no connection, in the name that it was addressed to. */
void rdma_reply(struct rdma *rdma, const struct wire_envelope *request,
                enum wire_datagram_kind kind, int status, const char *cause);
/* Asks the next witness on the peer's port about it. */
void rdma_inquire(struct rdma_peer *peer);
void rdma_testify(struct rdma *rdma, const struct wire_datagram *inquiry);

/* schedule.c */

/* Zero turns it off. */
void rdma_set_alarm(struct rdma *rdma, uint64_t at);
/* Whether it waits for something that raises no interrupt. */
bool rdma_is_blocked(const struct rdma_peer *peer);
/* Has poll() and tick() look at the peer until it waits for nothing. */
void rdma_make_busy(struct rdma_peer *peer);
/* The same, and wake_fd becomes readable soon unless the owner goes on polling. */
void rdma_make_blocked(struct rdma_peer *peer);

/* status.c */

/* Works out `ready`, `direct_limit` and `short_below` again. */
void rdma_peer_refresh(struct rdma_peer *peer);
/* Takes back work that will never complete. Its operation goes to the front of the backlog. */
void rdma_take_back(struct rdma *rdma, const struct rdma_record *record);
/* Begins the end of a connection. It runs no handler, so it is safe anywhere. */
__attribute__((cold, format(printf, 3, 4))) void rdma_peer_fail(struct rdma_peer *peer, int status,
                                                                const char *format, ...);
/* Its FIN has come. */
void rdma_peer_has_left(struct rdma_peer *peer);
int rdma_fail_backlog(struct rdma_peer *peer);

/* link.c */

/* Makes the peer a member of a link, unless it should wait for one that is being joined. */
int rdma_link_choose(struct rdma_peer *peer);
/* For a peer that has no operation under way, or is the only member. */
void rdma_link_leave(struct rdma_peer *peer);
/* The link that a peer would choose, or NULL if it would create one. */
struct rdma_link *rdma_link_find(const struct rdma_peer *peer);
bool rdma_link_is_shared(const struct rdma_link *link);
void rdma_link_kill(struct rdma_link *link);
/* Frees up to `most` dead links that the card had finished with at `time`. Returns their number. */
int rdma_links_reap(struct rdma *rdma, uint64_t time, int most);

/* responder.c */

/* Without XRC, the peer must have a link. */
int rdma_responder_open(struct rdma_peer *peer, const struct wire_offer *offer, uint32_t *target);
/* Takes NULL, and a responder without a target. */
void rdma_responder_halt(struct rdma_responder *responder);
/* A target that was halted lives on until it has given back its receive buffer. */
void rdma_responders_close(struct rdma *rdma, struct rdma_responder **responders);
/* As rdma_links_reap(), for those. */
int rdma_responders_reap(struct rdma *rdma, uint64_t time, int most);

/* post.c */

/* False if there is no room. Inline work may be of any length that a buffer holds. */
bool rdma_post(struct rdma_peer *peer, struct rdma_work *work, enum rdma_purpose purpose,
               struct transport_operation *operation);
/* A message that needs no credit. */
bool rdma_post_control(struct rdma_peer *peer, enum wire_message_kind kind, uint64_t value,
                       enum rdma_purpose purpose);
/* The immediate of a read whose record has just been retired, which leaves room for it. */
void rdma_post_notice(struct rdma_peer *peer, uint32_t immediate);
int rdma_post_replay(struct rdma_peer *peer);

/* watch.c */

/* Has the peer woken if it leaves waiting anything that was sent so far. */
void rdma_watch(struct rdma_peer *peer);
void rdma_watch_tick(struct rdma_peer *peer, uint64_t now);
bool rdma_read_mailbox(struct rdma_peer *peer, enum rdma_purpose purpose);
bool rdma_probe(struct rdma_peer *peer);
/* Now or when there is room, unless one is under way. */
void rdma_ask_for_probe(struct rdma_peer *peer);
void rdma_probe_returned(struct rdma_peer *peer);
/* Twice a second: looks into a probe that has not come back. */
void rdma_check_stall(struct rdma_peer *peer);
bool rdma_has_messages_under_way(const struct rdma_peer *peer);
/* Whether the peers' cards have taken every message. If not, it asks, and poll() finds out. */
bool rdma_handed_over(struct transport *transport);

/* completion.c */

void rdma_retire(struct rdma_link *link, const struct rdma_record *record);
/* Whether the other end has turned a request down, which proves that it is there. */
bool rdma_is_refusal(enum ibv_wc_status status);
void rdma_link_failed(struct rdma_link *link, struct rdma_completion completion);
void rdma_link_time_out(struct rdma_link *link);
/* Handles all that is in the queue now. */
int rdma_drain_completions(struct rdma *rdma);

/* send.c */

/* Beyond those of the immediates that are owed. */
bool rdma_has_credit(struct rdma_peer *peer);
void rdma_use_credit(struct rdma_peer *peer, unsigned flags);
/* `operation` is the one that this message finishes, or NULL. */
bool rdma_post_message(struct rdma_peer *peer, enum wire_message_kind kind,
                       const struct transport_header *header, const void *payload, size_t length,
                       struct transport_operation *operation);
int rdma_send(struct connection *connection, const struct transport_header *header,
              const void *payload, size_t length, unsigned flags);

/* operation.c */

void rdma_submit(struct rdma_peer *peer, struct transport_operation *operation);
int rdma_post_backlog(struct rdma_peer *peer);

/* slots.c */

int rdma_slots_open(struct rdma *rdma, int count);
void rdma_slots_close(struct rdma *rdma);
int rdma_slot_open(struct connection *connection, const struct transport_region *region,
                   void *buffer, size_t length, struct transport_slot **slot);
void rdma_slot_close(struct transport *transport, struct transport_slot *slot);
/* Whether the card may yet report on a slot. */
bool rdma_slots_listening(const struct rdma *rdma);
int rdma_slots_poll(struct rdma *rdma);
void rdma_slot_written(struct rdma_peer *peer, const struct transport_header *header,
                       const struct wire_filled *filled);
void rdma_slots_forget(struct rdma_peer *peer);

/* receive.c */

void rdma_credits_close(struct rdma_peer *peer);
bool rdma_grant_credits(struct rdma_peer *peer);
void rdma_release_credits(struct rdma_peer *peer);
void rdma_deliver(struct rdma *rdma, const struct rdma_arrival *arrival);
/* Handles all that is in the queue now. */
int rdma_drain_arrivals(struct rdma *rdma);
/* Empties the queue where no handler may run. What it held is delivered before anything later. */
void rdma_set_arrivals_aside(struct rdma *rdma);
int rdma_deliver_aside(struct rdma *rdma);

/* resume.c */

/* Returns how much it has posted. */
int rdma_resume(struct rdma_peer *peer);

/* peer.c */

/* The connection that the owner has to this identity, or NULL. */
struct rdma_peer *rdma_peer_find(struct rdma *rdma, uint64_t identity);
int rdma_peer_create(struct rdma *rdma, uint64_t identity, const struct wire_route *route,
                     struct rdma_peer **created);
void rdma_peer_destroy(struct rdma_peer *peer);

/* handshake.c */

int rdma_peer_connect(struct transport *transport, const struct transport_contact *contact,
                      struct connection **connection);
/* Finds the peer a link and offers it; false if it must wait. */
bool rdma_offer(struct rdma_peer *peer);
/* Sends a hello or a close, and sets the time to repeat it. */
void rdma_repeat(struct rdma_peer *peer, uint64_t now);
/* Acts on the datagrams that have come. */
int rdma_handshake_poll(struct rdma *rdma);

/* health.c: these run no handler. */

void rdma_read_events(struct rdma *rdma);
void rdma_health_tick(struct rdma *rdma, uint64_t now);

/* disconnect.c */

/* Whether a closing end should go on waiting for this peer, however long that takes. */
bool rdma_is_owed_messages(struct rdma_peer *peer);
int rdma_peer_finish(struct rdma_peer *peer);
/* Takes the peer from its owner. It lives on until the other end has heard. */
void rdma_peer_release(struct rdma_peer *peer);
/* Stops waiting for that, and logs it if messages may be lost. */
void rdma_peer_abandon(struct rdma_peer *peer, const char *cause);
void rdma_peer_disconnect(struct connection *connection);

/* progress.c */

int rdma_attend(struct rdma *rdma);
void rdma_tick(struct transport *transport, uint64_t now);
void rdma_rearm(struct transport *transport);

#endif
