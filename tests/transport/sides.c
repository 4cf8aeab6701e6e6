#include "tests/transport/sides.h"

#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define GOLDEN UINT64_C(0x9e3779b97f4a7c15)

void paint(void *bytes, size_t length, uint64_t pattern)
{
    uint64_t word = (pattern + 1) * GOLDEN;
    size_t at = 0;
    for (; at + sizeof word <= length; at += sizeof word, word += GOLDEN)
        memcpy((char *)bytes + at, &word, sizeof word);
    if (at < length)
        memcpy((char *)bytes + at, &word, length - at);
}

bool painted(const void *bytes, size_t length, uint64_t pattern)
{
    uint64_t word = (pattern + 1) * GOLDEN;
    size_t at = 0;
    for (; at + sizeof word <= length; at += sizeof word, word += GOLDEN)
        if (memcmp((const char *)bytes + at, &word, sizeof word) != 0)
            return false;
    return at == length || memcmp((const char *)bytes + at, &word, length - at) == 0;
}

bool all_zero(const void *bytes, size_t length)
{
    const char *first = bytes;
    return length == 0 || (*first == 0 && memcmp(first, first + 1, length - 1) == 0);
}

/* Uses all 32 bits. */
static uint32_t immediate_value(uint32_t number)
{
    return number * (uint32_t)GOLDEN;
}

static uint64_t message_pattern(int from, int to, uint64_t number)
{
    return ~(number << 16 | (uint64_t)from << 8 | (uint64_t)to);
}

static struct peer *speaking_peer(void *context, struct connection *connection)
{
    struct peer *peer = connection->owner;
    CHECK(context == &self && self.polling);
    CHECK(peer && peer->connection == connection && !peer->ended);
    return peer;
}

static void adopt(struct peer *peer, struct connection *connection)
{
    CHECK(!peer->connection && !connection->owner);
    CHECK(connection->transport == self.transport);
    CHECK(connection->identity == self.notices[peer->index].contact.identity);
    connection->owner = peer;
    peer->connection = connection;
}

static void on_accepted(void *context, struct connection *connection)
{
    CHECK(context == &self && self.polling);
    int index = 0;
    while (index < self.count && self.notices[index].contact.identity != connection->identity)
        index++;
    CHECK(index < self.count);
    adopt(&self.peers[index], connection);
    self.peers[index].accepted = true;
}

static void on_message(void *context, struct connection *connection,
                       const struct transport_header *header, const void *payload, size_t length)
{
    struct peer *peer = speaking_peer(context, connection);
    uint64_t pattern = message_pattern(peer->index, self.index, peer->received);
    CHECK_EQUAL(header->word[0], peer->received);
    CHECK_EQUAL(length, ~header->word[1]);
    CHECK_EQUAL(header->word[2], pattern);
    peer->received++;
    if (self.on_message)
        self.on_message(peer);
    /* Last, since the payload must outlive whatever the hook called. */
    CHECK(painted(payload, length, pattern));
}

static void on_immediate(void *context, struct connection *connection, uint32_t value)
{
    struct peer *peer = speaking_peer(context, connection);
    CHECK_EQUAL(value, immediate_value(peer->immediates));
    peer->immediates++;
    if (self.on_immediate)
        self.on_immediate(peer);
}

static void on_filled(void *context, struct transport_slot *slot,
                      const struct transport_header *header, size_t length)
{
    CHECK(context == &self && self.polling && self.on_filled);
    self.on_filled(slot, header, length);
}

static void on_ended(void *context, struct connection *connection, int status, const char *reason)
{
    struct peer *peer = speaking_peer(context, connection);
    CHECK(status < 0 && reason && *reason);
    CHECK_EQUAL(peer->completed, peer->submitted);
    peer->ended = true;
    peer->status = status;
}

const struct transport_handlers checking_handlers = {.accepted = on_accepted,
                                                     .message = on_message,
                                                     .immediate = on_immediate,
                                                     .filled = on_filled,
                                                     .ended = on_ended};

static bool poll_once(void)
{
    self.polling = true;
    int work = self.transport->ops->poll(self.transport);
    self.polling = false;
    return work != 0;
}

static void tick(void)
{
    self.transport->ops->tick(self.transport, now_ns());
}

void step_polling(void)
{
    if (!poll_once())
        sched_yield();
    tick();
}

void step_absent(void)
{
    usleep(200);
}

static void doze(int milliseconds, bool poll_unwoken)
{
    static bool armed;
    struct pollfd wake = {.fd = self.transport->wake_fd, .events = POLLIN};
    if (!armed || poll(&wake, 1, milliseconds) > 0 || poll_unwoken) {
        armed = true;
        self.transport->ops->rearm(self.transport);
        while (poll_once())
            ;
    }
    tick();
}

void step_serving(void)
{
    doze(250, true);
}

void step_asleep(void)
{
    doze(20, false);
}

void note_wait(const char *file, int line)
{
    MINE->file = file;
    MINE->line = line;
}

bool all_have_met(void)
{
    for (int i = 0; i < self.count; i++)
        if (self.notices[i].meetings < MINE->meetings && !self.notices[i].exiting)
            return false;
    return true;
}

struct peer *connect_to(int index)
{
    struct peer *peer = &self.peers[index];
    struct connection *connection;
    CHECK_EQUAL(
        self.transport->ops->connect(self.transport, &self.notices[index].contact, &connection),
        WEIR_OK);
    if (connection != peer->connection)
        adopt(peer, connection);
    return peer;
}

struct peer *pair_up(void)
{
    struct peer *peer = &self.peers[1 - self.index];
    if (self.index == 1)
        WAIT(peer->accepted);
    send_message(connect_to(peer->index), 0, 0);
    WAIT(peer->received == 1);
    MEET_BY(step_serving);
    return peer;
}

void disconnect_from(struct peer *peer)
{
    self.disconnecting = true;
    self.transport->ops->disconnect(peer->connection);
    self.disconnecting = false;
    CHECK_EQUAL(peer->completed, peer->submitted);
    *peer = (struct peer){.index = peer->index};
}

int try_send(struct peer *peer, size_t length, unsigned flags)
{
    static uint8_t payload[TRANSPORT_MAX_PAYLOAD];
    uint64_t pattern = message_pattern(self.index, peer->index, peer->sent);
    struct transport_header header = {{peer->sent, ~(uint64_t)length, pattern}};
    paint(payload, length, pattern);
    int status = self.transport->ops->send(peer->connection, &header, length ? payload : NULL,
                                           length, flags);
    memset(payload, 0, length);
    peer->sent += status == WEIR_OK;
    return status;
}

struct packing {
    uint64_t pattern;
    int calls;
};

static void pack_pattern(void *context, void *to, size_t length)
{
    struct packing *packing = context;
    paint(to, length, packing->pattern);
    packing->calls++;
}

int try_send_packed(struct peer *peer, size_t length)
{
    struct packing packing = {.pattern = message_pattern(self.index, peer->index, peer->sent)};
    struct transport_header header = {{peer->sent, ~(uint64_t)length, packing.pattern}};
    int status =
        self.transport->ops->send_packed(peer->connection, &header, length, pack_pattern, &packing);
    CHECK_EQUAL(packing.calls, status == WEIR_OK);
    peer->sent += status == WEIR_OK;
    return status;
}

void send_message(struct peer *peer, size_t length, unsigned flags)
{
    int status;
    WAIT((status = try_send(peer, length, flags)) != WEIR_EAGAIN);
    CHECK_EQUAL(status, WEIR_OK);
}

uint8_t *map_pages(size_t length)
{
    size_t page = (size_t)getpagesize();
    length = round_up(length, page);
    uint8_t *pages = mmap(NULL, length + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(pages != MAP_FAILED);
    CHECK_EQUAL(mprotect(pages + page, length, PROT_READ | PROT_WRITE), 0);
    return pages + page;
}

struct transport_region *register_bytes(void *bytes, size_t length, unsigned access)
{
    struct transport_region *region;
    CHECK_EQUAL(
        self.transport->ops->register_memory(self.transport, bytes, length, access, &region),
        WEIR_OK);
    CHECK(region->address == bytes && region->length == length && region->key != 0);
    return region;
}

struct transport_region *new_region(size_t length, unsigned access)
{
    return register_bytes(map_pages(length), length, access);
}

void publish(const struct transport_region *region)
{
    MINE->address = (uintptr_t)region->address;
    MINE->key = region->key;
}

static void on_done(struct transport_operation *operation, int status)
{
    struct task *task = CONTAINER_OF(operation, struct task, operation);
    CHECK(self.polling || self.disconnecting);
    CHECK(!task->done);
    CHECK_EQUAL(task->number, task->peer->completed);
    task->peer->completed++;
    task->done = true;
    task->status = status;
}

struct task task_for(struct peer *peer, enum transport_kind kind,
                     const struct transport_region *local, size_t offset, size_t length)
{
    const struct notice *target = &self.notices[peer->index];
    return (struct task){.peer = peer,
                         .operation = {.done = on_done,
                                       .kind = (uint8_t)kind,
                                       .local = local ? local->address : NULL,
                                       .region = self.transport->pins ? local : NULL,
                                       .length = length,
                                       .remote = target->address + offset,
                                       .key = target->key}};
}

void start_task(struct task *task, unsigned flags)
{
    task->operation.flags = (uint8_t)flags;
    if (flags & TRANSPORT_IMMEDIATE)
        task->operation.immediate = immediate_value(task->peer->immediates_sent++);
    task->number = task->peer->submitted++;
    self.transport->ops->submit(task->peer->connection, &task->operation);
}

void finish_task(struct task *task)
{
    WAIT(task->done);
    CHECK_EQUAL(task->status, WEIR_OK);
}

void run_task(struct task *task, unsigned flags)
{
    start_task(task, flags);
    finish_task(task);
}
