/*
 * version:1, length:1, host:length, parts:1, identity:8, and then the parts that are present:
 * node:4 and route:4; RDMA route:20; the daemon's identity:4 and its route:4 or 20; rank:3 and
 * job:2; the TCP route without its last words of zeros, whose length `parts` gives.
 */
#include "host/wire/address.h"

#include <string.h>

#include "host/base/base.h"
#include "host/base/error.h"
#include "host/wire/messages.h"

enum { HAS_LOCAL = 1, HAS_NETWORK = 2, HAS_DAEMON = 4, HAS_RANK = 8, TCP_WORDS_SHIFT = 4 };
enum { FIELDS = 9, WORD = 4 };

struct field {
    void *place;
    size_t size;
};

static size_t list_fields(struct address *address, size_t tcp_words, struct field fields[FIELDS])
{
    const bool local = address->has_path[PATH_LOCAL], daemon = address->has_daemon;
    const size_t daemon_route = local ? LOCAL_ROUTE_SIZE : TRANSPORT_ROUTE_SIZE;
    fields[0] = (struct field){&address->identity, sizeof address->identity};
    fields[1] = (struct field){&address->node, local ? sizeof address->node : 0};
    fields[2] = (struct field){address->route[PATH_LOCAL], local ? LOCAL_ROUTE_SIZE : 0};
    fields[3] = (struct field){address->route[PATH_NETWORK],
                               address->has_path[PATH_NETWORK] ? TRANSPORT_ROUTE_SIZE : 0};
    fields[4] = (struct field){&address->daemon.identity, daemon ? sizeof(uint32_t) : 0};
    fields[5] = (struct field){address->daemon.route, daemon ? daemon_route : 0};
    fields[6] = (struct field){&address->rank, address->has_rank ? 3 : 0};
    fields[7] = (struct field){&address->job, address->has_rank ? sizeof address->job : 0};
    fields[8] = (struct field){address->route[PATH_TCP], tcp_words * WORD};
    size_t total = 3;
    for (size_t i = 0; i < FIELDS; i++)
        total += fields[i].size;
    return total;
}

static size_t count_tcp_words(const struct address *address)
{
    size_t length = address->has_path[PATH_TCP] ? TRANSPORT_ROUTE_SIZE : 0;
    while (length && !address->route[PATH_TCP][length - 1])
        length--;
    return round_up(length, WORD) / WORD;
}

void address_pack(const struct address *address, uint8_t bytes[WEIR_ADDRESS_SIZE])
{
    struct address copy = *address;
    struct field fields[FIELDS];
    const size_t tcp_words = count_tcp_words(address);
    const size_t length =
        strnlen(copy.host, WEIR_ADDRESS_SIZE - list_fields(&copy, tcp_words, fields));
    memset(bytes, 0, WEIR_ADDRESS_SIZE);
    *bytes++ = copy.version;
    *bytes++ = (uint8_t)length;
    bytes = mempcpy(bytes, copy.host, length);
    *bytes++ = (uint8_t)(copy.has_path[PATH_LOCAL] * HAS_LOCAL |
                         copy.has_path[PATH_NETWORK] * HAS_NETWORK | copy.has_daemon * HAS_DAEMON |
                         copy.has_rank * HAS_RANK | tcp_words << TCP_WORDS_SHIFT);
    for (size_t i = 0; i < FIELDS; i++)
        bytes = mempcpy(bytes, fields[i].place, fields[i].size);
}

void address_set_identity(uint8_t bytes[WEIR_ADDRESS_SIZE], uint64_t identity)
{
    const size_t at = 3 + (size_t)bytes[1];
    if (at + sizeof identity <= WEIR_ADDRESS_SIZE)
        memcpy(bytes + at, &identity, sizeof identity);
}

static int not_an_address(void)
{
    return FAIL(WEIR_EINVAL,
                "these bytes are not an address; pass what weir_address() gave the peer");
}

int address_unpack(const uint8_t bytes[WEIR_ADDRESS_SIZE], struct address *address)
{
    const size_t length = bytes[1];
    *address = (struct address){.version = bytes[0], .host = "?"};
    if (!address->version || length > WEIR_ADDRESS_SIZE - 3)
        return not_an_address();
    for (size_t i = 0; i < length; i++)
        address->host[i] = (char)(bytes[2 + i] > ' ' && bytes[2 + i] <= '~' ? bytes[2 + i] : '?');
    if (address->version != WIRE_VERSION)
        return WEIR_EVERSION;

    bytes += 2 + length;
    const size_t tcp_words = *bytes >> TCP_WORDS_SHIFT;
    address->has_rank = *bytes & HAS_RANK;
    const unsigned parts = *bytes++ & (HAS_LOCAL | HAS_NETWORK | HAS_DAEMON);
    address->has_path[PATH_TCP] = tcp_words;
    address->has_path[PATH_LOCAL] = parts & HAS_LOCAL;
    address->has_path[PATH_NETWORK] = parts & HAS_NETWORK;
    address->has_daemon = parts & HAS_DAEMON;
    struct field fields[FIELDS];
    const int paths = address->has_path[PATH_LOCAL] + address->has_path[PATH_NETWORK] +
                      address->has_path[PATH_TCP];
    if (!paths || (address->has_daemon && (paths > 1 || tcp_words)) ||
        tcp_words * WORD > TRANSPORT_ROUTE_SIZE ||
        length + list_fields(address, tcp_words, fields) > WEIR_ADDRESS_SIZE)
        return not_an_address();
    for (size_t i = 0; i < FIELDS; i++) {
        memcpy(fields[i].place, bytes, fields[i].size);
        bytes += fields[i].size;
    }
    return address->identity ? WEIR_OK : not_an_address();
}
