/*
 * Alias keys, by which one function of an mlx5 card uses another function's memory as its own. A
 * host *exports* a registration, and the daemon on that card's DPU *imports* it. The daemon then
 * works on *lanes*: RC queue pairs apart from its connections, since a bad alias stops the queue
 * pair that used it.
 *
 * These functions also exist in a build without rdma-core, where opening fails.
 */
#ifndef WEIR_TRANSPORT_ALIAS_H
#define WEIR_TRANSPORT_ALIAS_H

#include "host/transport/transport.h"

enum { ALIAS_SECRET_SIZE = 32 };

/* All that an importer needs. Its bytes mean the same on every architecture. */
struct alias_grant {
    uint64_t address, length;
    uint32_t index;    /* of the exported key */
    uint16_t function; /* the exporter's, on its card */
    uint16_t reserved;
    /* New for each export, so a grant never fits a later key that has the same index. */
    uint8_t secret[ALIAS_SECRET_SIZE];
};

/* The host's side: exporter.c. The transport's own thread calls it. */

struct exporter;

/* Of an RDMA transport, which makes it on first use and closes it. NULL without memory. */
struct exporter *exporter_of(struct transport *transport);

/* Equal for all functions of one card. */
uint64_t exporter_card(const struct exporter *exporter);

/* Whoever is told of exports has a number below this, and a bit in `readers`. */
enum { EXPORTER_READERS = 64 };

struct export_name {
    uint32_t key;        /* the region's; such numbers come back */
    uint64_t generation; /* does not */
    uint64_t readers;
};

/*
 * Exports a region for as long as it stays registered. The first call waits for the firmware.
 * Returns 1 with a name and a grant, 0 if this reader has had them, WEIR_ELIMIT if it cannot be
 * done now, or WEIR_ENOTFOUND if it never can.
 */
int exporter_share(struct exporter *exporter, const struct transport_region *region, bool writable,
                   unsigned reader, struct export_name *name, struct alias_grant *grant);
/* Takes one export that has ended. Its key may be another region's already. */
bool exporter_next_ended(struct exporter *exporter, struct export_name *name);
/* Ends every export that the reader knows, so that it can touch no more memory. */
void exporter_revoke(struct exporter *exporter, unsigned reader);
/* Tries again to destroy the keys that the firmware would not let go. */
void exporter_tidy(struct exporter *exporter);

/* What one end of a lane tells the other. */
struct lane_offer {
    uint32_t queue_pair, sequence;
};

/*
 * Lets the other end of this connection read the transport's regions over a lane, in place of any
 * earlier one. It needs no alias keys on this side. Returns the queue pair's number, or zero.
 */
uint32_t exporter_answer_lane(struct exporter *exporter, struct connection *connection,
                              struct lane_offer offer);
void exporter_close_lane(struct exporter *exporter, uint64_t identity);

/* The daemon's side: importer.c. Calls marked "slow" wait for the firmware, on any one thread. */

struct importer;
struct alias_key;
struct lane;

enum { LANE_DEPTH = 16, IMPORTER_MOST_WORK = 2047 };

/* WEIR_ENOTFOUND, with the cause and the remedy, if the card has no alias keys. */
int importer_open(struct transport *transport, struct importer **result);
/* After all its keys and lanes, and before the transport. */
void importer_close(struct importer *importer);
uint64_t importer_card(const struct importer *importer);
/* The most bytes in one lane_copy(); zero if the card has no copy engine. */
size_t importer_copy_limit(const struct importer *importer);

/* Slow. */
int importer_import(struct importer *importer, const struct alias_grant *grant,
                    struct alias_key **result);
void importer_destroy(struct alias_key *key);

/*
 * A lane to the other end of a connection, or without one a *loop*, which leads back to itself.
 * NULL without memory. It is then opened, and unless it is a loop, joined to the answer.
 */
struct lane *lane_new(struct importer *importer, struct connection *connection);
/* Slow. */
int lane_open(struct lane *lane, struct lane_offer *offer);
int lane_join(struct lane *lane, uint32_t answer);
void lane_halt(struct lane *lane);  /* all its work then completes */
void lane_close(struct lane *lane); /* once that has */

struct alias_place {
    const struct alias_key *key;
    uint64_t address;
};

/*
 * Each of these leads to one completion, unless it returns false. The caller keeps to LANE_DEPTH
 * and IMPORTER_MOST_WORK. A read may be shortened, and `length` then says so.
 */
bool lane_read(struct lane *lane, void *owner, struct alias_place to, uint64_t from, uint32_t key,
               size_t *length);
bool lane_copy(struct lane *loop, void *owner, struct alias_place to, struct alias_place from,
               size_t length);
/* Reads a byte. A read passes no write, so all that was written by this key is then in memory. */
bool lane_read_back(struct lane *loop, void *owner, struct alias_place place);

enum lane_result {
    LANE_DONE,
    LANE_BAD_ALIAS,
    LANE_BAD_PEER, /* it refuses the key, or does not answer */
    LANE_FLUSHED,  /* the lane had stopped, for another's fault */
};

struct lane_completion {
    void *owner;
    enum lane_result result;
};

/* False if there is none. */
bool importer_poll(struct importer *importer, struct lane_completion *completion);

#endif
