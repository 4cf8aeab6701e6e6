/*
 * The C match table: one list in one block of the caller's memory. It holds indices and never
 * pointers, so processes may map it at different addresses.
 *
 * Keys fall into classes by (ignore mask, source given or not). Within a class a match is an
 * equality, so it can be hashed, and a search costs one lookup for each class in use.
 */
#ifndef WEIR_ENGINE_HASHED_H
#define WEIR_ENGINE_HASHED_H

#include <stddef.h>

#include "engine/table.h"

enum hashed_kind { HASHED_POSTED, HASHED_UNEXPECTED };

enum {
    HASHED_CLASSES = 8, /* keys of further classes are matched by walking a list */
    HASHED_NONE = 0,    /* slots count from one */
};

#define HASHED_MAX_CAPACITY (UINT32_C(1) << 30)

/* Entries that are equal within a class form a ring, oldest first. A bucket chains the oldest. */
struct hashed_link {
    uint32_t chain, next, previous;
};

struct hashed_node {
    struct match_entry entry;
    uint64_t age; /* the place in the order of insertion, from one; zero if the slot is free */
    uint32_t older, newer;
    struct hashed_link link;
    uint32_t class_index;
};

struct hashed_class {
    uint64_t ignore;
    uint64_t source_mask; /* all ones if the source is given */
};

struct hashed {
    uint32_t count, capacity;
    uint32_t kind, shift;
    uint32_t free, untouched; /* slots that were used before, and the first that never was */
    uint32_t classes_in_use;  /* a bit for each */
    uint32_t strays;          /* the ring of posted keys that have no class */
    bool indexed;             /* posted keys are in their classes; see hashed.c */
    uint64_t inserted;
    uint64_t buckets_offset, links_offset;
    uint32_t class_count[HASHED_CLASSES];
    struct hashed_class classes[HASHED_CLASSES];
    _Alignas(64) struct hashed_node nodes[]; /* the first closes the ring of all, by age */
};

size_t hashed_size(enum hashed_kind kind, uint32_t capacity);

/* `memory` is hashed_size() bytes of zeros, aligned to 64. Pages are touched only as needed. */
struct hashed *hashed_init(void *memory, enum hashed_kind kind, uint32_t capacity);

/* Fills the empty and larger table `to`. Every entry keeps its slot and its age. */
void hashed_move(struct hashed *to, const struct hashed *from);

/* The same for a smaller one. Entries keep their ages, and get the slots from one up in that order.
 */
void hashed_compact(struct hashed *to, const struct hashed *from);

/* The table as the engine sees it. The engine knows these operations, and inlines them. */
extern const struct match_list_ops hashed_posted_ops;
struct match_list hashed_list(struct hashed *table);

static inline bool is_hashed(const struct match_list *posted)
{
    return __builtin_expect(posted->ops == &hashed_posted_ops, 1);
}

/* By slot, for the host. A slot is valid until its entry is removed. */

uint32_t hashed_insert_key(struct hashed *posted, const struct match_entry *key);
/* The same, for a list that is seldom searched: however long, it is indexed only once it is. */
uint32_t hashed_queue_key(struct hashed *posted, const struct match_entry *key);
uint32_t hashed_find_key(struct hashed *posted, const struct match_entry *header);
void hashed_remove_key(struct hashed *posted, uint32_t slot);
bool hashed_take_key(struct hashed *posted, const struct match_entry *header,
                     struct match_entry *found);

/* The node that a search would read first, found with no branch: for fetching it ahead. */
const struct hashed_node *hashed_guess_key(struct hashed *posted, const struct match_entry *header);

/* Removes the entry that equals `key`. */
bool hashed_cancel_key(struct hashed *posted, const struct match_entry *key);
/* The key keeps its slot and its age, but no search finds it again. */
void hashed_hide_key(struct hashed *posted, uint32_t slot);
bool hashed_is_hidden(const struct hashed *posted, uint32_t slot);

uint32_t hashed_insert_header(struct hashed *unexpected, const struct match_entry *header);
uint32_t hashed_find_header(struct hashed *unexpected, const struct match_entry *key);
void hashed_remove_header(struct hashed *unexpected, uint32_t slot);

static inline uint32_t hashed_oldest(const struct hashed *table)
{
    return table->nodes[HASHED_NONE].newer;
}

static inline uint32_t hashed_newest(const struct hashed *table)
{
    return table->nodes[HASHED_NONE].older;
}

#endif
