/* The card's parts, file by file.
 *
 * A command's handler returns 0 or an errno. On the data path, a result is 0 or the
 * MLX5_CQE_SYNDROME that the work request would end with. */
#ifndef MLX5_MODEL_CARD_H
#define MLX5_MODEL_CARD_H

#include "objects.h"

#include <errno.h>
#include <rdma/mlx5-abi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* Two results that lead to a retry before they end a request. */
enum {
    NO_ANSWER = MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR,
    NOT_READY = MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR,
};

#define PRINTS(position) __attribute__((format(printf, position, (position) + 1)))

/* server.c */
/* Runs the card until `interrupt` can be read. */
void serve(int listener, int interrupt, const struct settings *defaults);
/* The first context for NULL, and NULL after the last. */
struct context *context_after(const struct context *context);

/* fabric.c */
bool fabric_event(const char *order); /* HOST/WHAT */
bool fabric_carries(const struct queue_pair *from, const struct ib_uverbs_qp_dest *path,
                    const struct queue_pair *to);

/* context.c */
struct context *context_open(int socket, const struct settings *defaults);
void context_close(struct context *context);
int get_context(struct command *command);
void *allocate(size_t bytes); /* zeroed; ends the model if there is no memory */
uint32_t number_take(struct numbers *numbers, void *entry, uint64_t limit); /* 0 if full */
void *number_find(const struct numbers *numbers, uint32_t number);
void number_release(struct numbers *numbers, uint32_t number);
void *object_new(struct context *context, enum kind kind, size_t bytes);
void *object_find(const struct context *context, enum kind kind, uint32_t handle);
void object_use(struct object *object, void *used);
void object_destroy(struct object *object);

/* commands.c */
int run_command(struct command *command, size_t length);
void respond_with(struct command *command, const void *part, size_t length);
#define RESPOND(command, type, ...)                                                                \
    respond_with(command, &(struct type){__VA_ARGS__}, sizeof(struct type))

/* ioctl.c */
int run_ioctl(struct command *command, size_t length);

/* keys.c */
bool function_join(struct host *host, const struct settings *settings); /* false: another card's */
struct host *function_find(const struct host *from, uint32_t function);
void key_release(struct region *region);
bool key_is_plain(const struct region *region); /* it leads to memory, and not to other keys */
bool key_reach(const struct region *region, uint64_t offset, uint8_t *bytes, uint64_t length,
               unsigned access);
bool key_write(struct context *context, uint64_t address, const uint8_t *bytes, uint64_t length,
               unsigned access);
void keys_settle(void); /* lands a write by an alias that is still on its way */

/* copy.c */
uint8_t copy_execute(struct queue_pair *pair, const struct request *request);

/* port.c */
int query_device(struct command *command);
int query_device_extended(struct command *command);
int query_port(struct command *command);
int create_address_handle(struct command *command);
int port_check_path(const struct settings *port, const struct ib_uverbs_qp_dest *path);
struct host *port_host(uint64_t number);
/* The host that a path leads to, or NULL. */
struct host *port_route(const struct settings *port, const struct ib_uverbs_qp_dest *path);
bool ports_linked(const struct settings *one, const struct settings *other);
bool port_gid_is_routable(const struct settings *port, unsigned index);
void port_routing_header(const struct settings *port, const struct ib_uverbs_qp_dest *path,
                         uint32_t length, struct ibv_grh *header);
bool port_print_attribute(const struct settings *port, const char *name, FILE *out);

/* memory.c */
int register_region(struct command *command);
void region_release(struct region *region);
int memory_pin(struct command *command, struct object *object, uint64_t start, uint64_t length);
bool memory_read(struct context *context, uint64_t address, void *bytes, size_t length);
bool memory_write(struct context *context, uint64_t address, const void *bytes, size_t length);
bool memory_read_record(struct context *context, uint64_t address, uint32_t *value);
/* Moves bytes by a key of `domain`, as segments_move() does; given none, only asks the key. */
bool memory_reach(const struct object *domain, uint32_t key, uint64_t address, uint8_t *bytes,
                  uint64_t length, unsigned access);
void segments_add(struct segments *segments, const struct mlx5_wqe_data_seg *entry);
/* Whether keys of `domain` allow `access` to the first `length` bytes. */
bool segments_allow(const struct segments *segments, const struct object *domain, uint64_t length,
                    unsigned access);
/* Writes memory if `access` names a kind of writing, else reads it. */
__attribute__((nonnull)) bool segments_move(const struct segments *segments,
                                            const struct object *domain, uint64_t offset,
                                            uint8_t *bytes, uint64_t length, unsigned access);

/* events.c */
int event_pipe(struct command *command); /* the end to write, or -1 */
int create_channel(struct command *command);
struct channel *channel_find(struct context *context, int file);
void channel_close(struct channel *channel);
void event_send(int pipe, const void *event, size_t bytes);
uint32_t events_withdraw(int pipe, uint64_t user_handle, size_t bytes);
void async_event(struct object *object, enum ibv_event_type type);

/* completion.c */
int create_completion_queue(struct command *command);
void completion_queue_release(struct completion_queue *queue);
void completion_queues_arm(struct context *context);
uint8_t syndrome_of_status(uint64_t status);
/* `data`, if not NULL, travels inside the entry. */
void complete(struct completion_queue *queue, struct mlx5_cqe64 *entry, bool solicited,
              const void *data);
void complete_with_error(struct completion_queue *queue, struct mlx5_cqe64 *entry,
                         uint8_t syndrome);

/* xrc.c */
int open_xrc_domain(struct command *command);
void xrc_handle_release(struct xrc_handle *handle);

/* receive.c */
int create_shared_queue(struct command *command);
int create_xrc_shared_queue(struct command *command);
int modify_shared_queue(struct command *command);
int query_shared_queue(struct command *command);
void shared_queue_release(struct shared_queue *shared);
/* Takes the next receive of `shared`, or of the pair's own ring if that is NULL. */
bool receive_take(struct queue_pair *pair, struct shared_queue *shared);
void receive_complete(struct queue_pair *pair, struct mlx5_cqe64 *entry, bool solicited,
                      const void *data);
void receive_fail(struct queue_pair *pair, uint8_t syndrome);

/* queue_pair.c */
int create_queue_pair(struct command *command);
int open_queue_pair(struct command *command);
void queue_pair_handle_release(struct queue_pair_handle *handle);
void queue_pair_event(struct queue_pair *pair, enum ibv_event_type type);

/* states.c */
int modify_queue_pair(struct command *command);
int query_queue_pair(struct command *command);
void queue_pair_fail(struct queue_pair *pair);
void queue_pair_flush(struct queue_pair *pair); /* gives back the receive of one that has failed */

/* doorbell.c */
uint32_t doorbell_attach(struct queue_pair *pair); /* the driver's index of the register */
bool doorbell_attach_to_page(struct queue_pair *pair, uint32_t page_id);
void doorbell_detach(struct queue_pair *pair);
bool doorbells_take(struct context *context);

/* request.c */
/* The entry that starts at block `index`, or NULL if it cannot be read. */
const uint8_t *request_fetch(struct queue_pair *pair, uint16_t index);
uint8_t request_decode(struct queue_pair *pair, uint16_t index, struct request *request);
bool request_has_response(const struct request *request);

/* requester.c */
void requester_activate(struct queue_pair *pair);
void requester_reset(struct queue_pair *pair);
/* Gives each active queue pair a turn. Lowers `wake_at` to when one needs the next. */
bool requesters_run(uint64_t *wake_at);

/* responder.c */
uint32_t burst_packets(const struct burst *burst);
uint8_t respond(struct queue_pair *pair, const struct burst *burst);
bool accept_datagram(struct queue_pair *pair, const struct burst *burst,
                     const struct ib_uverbs_qp_dest *path, uint32_t key);

/* report.c */
struct process *process_of(pid_t pid);
void count(struct process *process, enum count which, uint64_t amount);
void count_level(struct process *process, enum level which, int64_t change);
void count_request(const struct queue_pair *pair, const struct request *request);
void counts_print(FILE *out);
/* Misuse to which a card's reaction is undefined or silent. Always printed. */
void violation(struct process *process, const char *format, ...) PRINTS(2);
/* Why a request failed or waits. Printed if MLX5_MODEL_LOG is set. Returns `result`. */
uint8_t explain(const struct queue_pair *pair, uint8_t result, const char *format, ...) PRINTS(3);

#endif
