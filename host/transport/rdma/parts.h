/* What the files of the RDMA transports call in one another. */
#ifndef WEIR_TRANSPORT_RDMA_PARTS_H
#define WEIR_TRANSPORT_RDMA_PARTS_H

#include "host/transport/rdma/state.h"

/* pinning.c */

void rdma_prepare_for_fork(void);
int rdma_block_open(struct rdma *rdma, size_t size, unsigned access, struct rdma_block *block);
void rdma_block_close(struct rdma_block *block);
/* Counts a queue that the driver pins, in `*total` and for the process. */
void rdma_count_queue(size_t *total, size_t entries, size_t entry_size);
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
struct ibv_qp *rdma_hold_target(struct rdma *rdma, uint32_t number, uint32_t sender);
void rdma_release_target(struct ibv_qp *target);
bool rdma_join_queue_pair(struct rdma *rdma, struct ibv_qp *queue_pair,
                          const struct wire_route *route, const struct wire_profile *profile,
                          const struct wire_offer *theirs, uint32_t sequence);
bool rdma_join_locally(struct rdma *rdma, struct ibv_qp *queue_pair, const struct ibv_qp *other);
void rdma_halt_queue_pair(struct ibv_qp *queue_pair);
void rdma_domain_open(struct rdma *rdma);
void rdma_domain_close(struct rdma *rdma);

/* datagram.c */

int rdma_datagrams_open(struct rdma *rdma);
void rdma_datagrams_close(struct rdma *rdma);
int rdma_datagrams_fd(const struct rdma *rdma);
void rdma_datagrams_rearm(struct rdma *rdma);
int rdma_datagrams_poll(struct rdma *rdma);
bool rdma_datagrams_sent(struct rdma *rdma);
struct rdma_destination *rdma_destination_open(struct rdma *rdma, const struct wire_route *route);
void rdma_destination_release(struct rdma_destination *destination);
/* It may be lost. */
void rdma_datagram_send(struct rdma *rdma, struct rdma_destination *destination,
                        const struct wire_datagram *datagram);

/* handshake.c */

void rdma_handle_datagram(struct rdma *rdma, struct wire_datagram *datagram, size_t length);
/* Sends the peer a datagram of this kind. */
void rdma_tell(struct rdma_peer *peer, enum wire_datagram_kind kind);
/* Finds the peer a link and offers it; false if it must wait. */
bool rdma_offer(struct rdma_peer *peer);
/* Sends a hello or a close, and sets the time to repeat it. */
void rdma_repeat(struct rdma_peer *peer, uint64_t now);

/* link.c */

/* Makes the peer a member of a link, unless it should wait for one that is being joined. */
int rdma_link_choose(struct rdma_peer *peer);
/* For a peer that has no operation and no probe under way, or is the only member. */
void rdma_link_leave(struct rdma_peer *peer);
bool rdma_link_is_shared(const struct rdma_link *link);
void rdma_link_failed(struct rdma_link *link, struct rdma_completion completion);
void rdma_link_time_out(struct rdma_link *link);
void rdma_links_bury(struct rdma *rdma, uint64_t dead_before);
int rdma_inlet_open(struct rdma_peer *peer, const struct wire_offer *offer, uint32_t *target);
void rdma_inlets_close(struct rdma *rdma, struct rdma_inlet **inlets);

/* send.c */

/* False if there is no room. Inline work may be of any length that a buffer holds. */
bool rdma_post(struct rdma_peer *peer, struct rdma_work *work, enum rdma_purpose purpose,
               struct transport_operation *operation);
void rdma_retire(struct rdma_link *link, const struct rdma_record *record);
void rdma_free_send_buffer(struct rdma *rdma, uint8_t buffer);
void rdma_read_limit(struct rdma_peer *peer);
bool rdma_has_credit(struct rdma_peer *peer);
void rdma_use_credit(struct rdma_peer *peer, unsigned flags);
struct wire_message rdma_message_for(struct rdma_peer *peer, enum wire_message_kind kind,
                                     const struct transport_header *header);
/* `operation` is the one that this message finishes, or NULL. */
bool rdma_post_message(struct rdma_peer *peer, enum wire_message_kind kind,
                       const struct transport_header *header, const void *payload, size_t length,
                       struct transport_operation *operation);
int rdma_send(struct connection *connection, const struct transport_header *header,
              const void *payload, size_t length, unsigned flags);
bool rdma_write_mailbox(struct rdma_peer *peer, size_t offset, const void *value, size_t length,
                        enum rdma_purpose purpose);
/* Posts what has been waiting for room; returns how much that was. */
int rdma_resume(struct rdma_peer *peer);

/* operation.c */

void rdma_submit(struct rdma_peer *peer, struct transport_operation *operation);
int rdma_post_backlog(struct rdma_peer *peer);
int rdma_fail_backlog(struct rdma_peer *peer);
/* Takes back work that will never complete. Its operation goes to the front of the backlog. */
void rdma_take_back(struct rdma *rdma, const struct rdma_record *record);

/* receive.c */

int rdma_add_slab(struct rdma *rdma);
int rdma_window_open(struct rdma_peer *peer);
void rdma_window_close(struct rdma_peer *peer);
void rdma_deliver(struct rdma *rdma, const struct rdma_arrival *arrival);
bool rdma_owes_credits(const struct rdma_peer *peer);
bool rdma_grant_credits(struct rdma_peer *peer);
void rdma_release_credits(struct rdma_peer *peer);

/* watch.c */

/* Has the peer woken if it leaves waiting anything that was sent so far. */
void rdma_watch(struct rdma_peer *peer);
void rdma_watch_tick(struct rdma_peer *peer, uint64_t now);
bool rdma_probe(struct rdma_peer *peer);
void rdma_probe_returned(struct rdma_peer *peer);
void rdma_sweep(struct rdma *rdma);
/* Whether the cards of all peers have taken every message. If not, it asks, and poll() finds out.
 */
bool rdma_handed_over(struct transport *transport);

/* peer.c */

/* The connection that the owner has to this identity, or NULL. */
struct rdma_peer *rdma_peer_find(struct rdma *rdma, uint64_t identity);
int rdma_peer_create(struct rdma *rdma, uint64_t identity, const struct wire_route *route,
                     struct rdma_peer **created);
void rdma_peer_destroy(struct rdma_peer *peer);
/* Works out `ready` and `direct_limit` again. */
void rdma_peer_refresh(struct rdma_peer *peer);
/* Begins the end of a connection. It runs no handler, so it is safe anywhere. */
__attribute__((cold, format(printf, 3, 4))) void rdma_peer_fail(struct rdma_peer *peer, int status,
                                                                const char *format, ...);
int rdma_peer_finish(struct rdma_peer *peer);
int rdma_peer_connect(struct transport *transport, const struct transport_contact *contact,
                      struct connection **connection);
/* Takes the peer from its owner. It lives on until the other end has heard. */
void rdma_peer_release(struct rdma_peer *peer);
void rdma_peer_disconnect(struct connection *connection);

/* progress.c */

/* Has poll() and tick() look at the peer until it waits for nothing. */
void rdma_make_busy(struct rdma_peer *peer);
/* The same, and wake_fd becomes readable soon unless the owner goes on polling. */
void rdma_make_blocked(struct rdma_peer *peer);
int rdma_attend(struct rdma *rdma);
/* These two handle all that is in a completion queue now. */
int rdma_drain_completions(struct rdma *rdma);
int rdma_drain_arrivals(struct rdma *rdma);
void rdma_tick(struct transport *transport, uint64_t now);
void rdma_rearm(struct transport *transport);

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

#endif
