#include "engine/hashed.h"

#include "engine/assert.h"

/*
 * A posted key belongs to one class, so all classes share lane 0: one set of buckets and links.
 * An unexpected header is indexed under every class that receives have asked for, each in a lane
 * of its own.
 */

#define INLINE static inline __attribute__((always_inline))

enum { STRAY = HASHED_CLASSES, HIDDEN, QUEUED, ALL_CLASSES = (1 << HASHED_CLASSES) - 1 };

_Static_assert(sizeof(struct hashed_node) == 64, "a node is one cache line");

static uint32_t lanes_of(enum hashed_kind kind)
{
    return kind == HASHED_POSTED ? 1 : HASHED_CLASSES;
}

/* A miss is cheapest on an empty bucket, so there are many, as long as they fit a cache. */
static uint32_t bucket_bits(uint32_t capacity)
{
    const uint64_t buckets = (uint64_t)capacity * (capacity <= 2048 ? 8 : capacity <= 8192 ? 4 : 2);
    uint32_t bits = 1;
    while ((UINT64_C(1) << bits) < buckets)
        bits++;
    return bits;
}

static size_t buckets_offset(uint32_t capacity)
{
    return sizeof(struct hashed) + ((size_t)capacity + 1) * sizeof(struct hashed_node);
}

static size_t links_offset(enum hashed_kind kind, uint32_t capacity)
{
    return buckets_offset(capacity) + (lanes_of(kind) * sizeof(uint32_t) << bucket_bits(capacity));
}

size_t hashed_size(enum hashed_kind kind, uint32_t capacity)
{
    size_t links = (lanes_of(kind) - 1) * ((size_t)capacity + 1) * sizeof(struct hashed_link);
    return (links_offset(kind, capacity) + links + 63) & ~(size_t)63;
}

struct hashed *hashed_init(void *memory, enum hashed_kind kind, uint32_t capacity)
{
    struct hashed *table = memory;
    table->kind = kind;
    table->capacity = capacity;
    table->shift = 64 - bucket_bits(capacity);
    table->untouched = 1;
    table->buckets_offset = buckets_offset(capacity);
    table->links_offset = links_offset(kind, capacity);
    return table;
}

INLINE struct hashed_link *link_of(struct hashed *table, uint32_t lane, uint32_t slot)
{
    if (lane == 0)
        return &table->nodes[slot].link;
    struct hashed_link *links = (struct hashed_link *)((char *)table + table->links_offset);
    return &links[(lane - 1) * ((size_t)table->capacity + 1) + slot];
}

INLINE struct hashed_class class_of(const struct match_entry *key)
{
    return (struct hashed_class){key->ignore, key->source == MATCH_ANY_SOURCE ? 0 : UINT64_MAX};
}

INLINE uint32_t *bucket_of(struct hashed *table, uint32_t lane, uint64_t tag, uint64_t source)
{
    const uint64_t hash = (tag + source * 0xd6e8feb86659fd93) * 0x9e3779b97f4a7c15;
    uint32_t *buckets = (uint32_t *)((char *)table + table->buckets_offset);
    return &buckets[((size_t)lane << (64 - table->shift)) + (hash >> table->shift)];
}

/* The place that holds the oldest entry equal to `query` within the class, or else HASHED_NONE. */
INLINE uint32_t *locate(struct hashed *table, enum hashed_kind kind, uint32_t class_index,
                        const struct match_entry *query)
{
    const struct hashed_class class = table->classes[class_index];
    const uint32_t lane = kind == HASHED_POSTED ? 0 : class_index;
    const uint64_t tag = query->tag & ~class.ignore, source = query->source & class.source_mask;
    uint32_t *place = bucket_of(table, lane, tag, source);
    while (*place != HASHED_NONE) {
        const struct hashed_node *node = &table->nodes[*place];
        if ((node->entry.tag & ~class.ignore) == tag &&
            (node->entry.source & class.source_mask) == source &&
            (kind != HASHED_POSTED || node->class_index == class_index))
            break;
        place = &link_of(table, lane, *place)->chain;
    }
    return place;
}

INLINE void ring_append(struct hashed *table, uint32_t lane, uint32_t *place, uint32_t slot)
{
    struct hashed_link *link = link_of(table, lane, slot);
    const uint32_t first = *place;
    if (first == HASHED_NONE) {
        *link = (struct hashed_link){HASHED_NONE, slot, slot};
        *place = slot;
        return;
    }
    const uint32_t last = link_of(table, lane, first)->previous;
    *link = (struct hashed_link){HASHED_NONE, first, last};
    link_of(table, lane, last)->next = slot;
    link_of(table, lane, first)->previous = slot;
}

INLINE void ring_remove(struct hashed *table, uint32_t lane, uint32_t *place, uint32_t slot)
{
    const struct hashed_link link = *link_of(table, lane, slot);
    if (link.next == slot) {
        *place = link.chain;
        return;
    }
    link_of(table, lane, link.previous)->next = link.next;
    link_of(table, lane, link.next)->previous = link.previous;
    if (*place == slot) {
        link_of(table, lane, link.next)->chain = link.chain;
        *place = link.next;
    }
}

INLINE uint32_t allocate(struct hashed *table, const struct match_entry *entry)
{
    ASSERT(table->count < table->capacity);
    uint32_t slot = table->free;
    if (slot == HASHED_NONE)
        slot = table->untouched++;
    else
        table->free = table->nodes[slot].newer;
    /* Matches out of order leave the free slots scattered. */
    __builtin_prefetch(&table->nodes[table->free]);
    struct hashed_node *node = &table->nodes[slot];
    const uint32_t newest = hashed_newest(table);
    /* Field by field: the caller has just stored them, and a wider load would stall on that. */
    node->entry.tag = entry->tag;
    node->entry.ignore = entry->ignore;
    node->entry.source = entry->source;
    node->entry.cookie = entry->cookie;
    node->age = ++table->inserted;
    node->older = newest;
    node->newer = HASHED_NONE;
    table->nodes[newest].newer = slot;
    table->nodes[HASHED_NONE].older = slot;
    table->count++;
    return slot;
}

INLINE void release(struct hashed *table, uint32_t slot)
{
    struct hashed_node *node = &table->nodes[slot];
    ASSERT(slot != HASHED_NONE && slot < table->untouched && node->age);
    table->nodes[node->older].newer = node->newer;
    table->nodes[node->newer].older = node->older;
    node->age = 0;
    node->newer = table->free;
    table->free = slot;
    if (--table->count == 0)
        table->indexed = false;
}

#define FOR_EACH_CLASS(index, table)                                                               \
    for (uint32_t rest = (table)->classes_in_use, index;                                           \
         rest && ((index) = (uint32_t)__builtin_ctz(rest), true); rest &= rest - 1)

INLINE uint32_t find_class(const struct hashed *table, struct hashed_class class)
{
    FOR_EACH_CLASS (index, table) {
        if (table->classes[index].ignore == class.ignore &&
            table->classes[index].source_mask == class.source_mask)
            return index;
    }
    return STRAY;
}

INLINE uint32_t add_class(struct hashed *table, struct hashed_class class)
{
    if (table->classes_in_use == ALL_CLASSES)
        return STRAY;
    const uint32_t index = (uint32_t)__builtin_ctz(~table->classes_in_use);
    table->classes[index] = class;
    table->classes_in_use |= 1u << index;
    return index;
}

/*
 * Posted keys. A short list whose matches come near its front is quickest as a plain queue, so it
 * is indexed only once it stops being one, and stays so until it is empty. A class lasts as long as
 * it has a key.
 */

enum { LONGEST_QUEUE = 128, LONGEST_WALK = 4 };

INLINE uint32_t *place_of_key(struct hashed *table, uint32_t class_index,
                              const struct match_entry *key)
{
    return class_index == STRAY ? &table->strays : locate(table, HASHED_POSTED, class_index, key);
}

INLINE void index_key(struct hashed *table, uint32_t slot, const struct match_entry *key)
{
    uint32_t index = find_class(table, class_of(key));
    if (index == STRAY)
        index = add_class(table, class_of(key));
    if (index != STRAY)
        table->class_count[index]++;
    table->nodes[slot].class_index = index;
    ring_append(table, 0, place_of_key(table, index, key), slot);
}

__attribute__((noinline)) static void index_keys(struct hashed *table)
{
    for (uint32_t slot = hashed_oldest(table); slot; slot = table->nodes[slot].newer)
        if (!hashed_is_hidden(table, slot))
            index_key(table, slot, &table->nodes[slot].entry);
    table->indexed = table->count > 0;
}

__attribute__((noinline)) static uint32_t index_newest_key(struct hashed *table, uint32_t slot)
{
    if (table->indexed)
        index_key(table, slot, &table->nodes[slot].entry);
    else
        index_keys(table);
    return slot;
}

uint32_t hashed_insert_key(struct hashed *posted, const struct match_entry *key)
{
    const uint32_t slot = allocate(posted, key);
    posted->nodes[slot].class_index = QUEUED;
    return posted->indexed || posted->count > LONGEST_QUEUE ? index_newest_key(posted, slot) : slot;
}

uint32_t hashed_queue_key(struct hashed *posted, const struct match_entry *key)
{
    const uint32_t slot = allocate(posted, key);
    posted->nodes[slot].class_index = QUEUED;
    return posted->indexed ? index_newest_key(posted, slot) : slot;
}

static uint32_t oldest_stray(const struct hashed *table, const struct match_entry *header)
{
    uint32_t slot = table->strays;
    do {
        if (match_accepts(&table->nodes[slot].entry, header))
            return slot;
        slot = table->nodes[slot].link.next;
    } while (slot != table->strays);
    return HASHED_NONE;
}

INLINE bool is_older(const struct hashed *table, uint32_t slot, uint32_t than)
{
    return slot != HASHED_NONE &&
           (than == HASHED_NONE || table->nodes[slot].age < table->nodes[than].age);
}

INLINE uint32_t search_keys(struct hashed *table, const struct match_entry *header,
                            uint32_t **place)
{
    uint32_t best = HASHED_NONE;
    *place = &table->strays;
    if (!table->indexed) {
        uint32_t slot = hashed_oldest(table);
        for (int i = 0; i < LONGEST_WALK; i++, slot = table->nodes[slot].newer)
            if (slot == HASHED_NONE || (match_accepts(&table->nodes[slot].entry, header) &&
                                        !hashed_is_hidden(table, slot)))
                return slot;
        index_keys(table);
    }
    if (__builtin_expect(table->strays != HASHED_NONE, 0))
        best = oldest_stray(table, header);
    FOR_EACH_CLASS (index, table) {
        uint32_t *candidate = locate(table, HASHED_POSTED, index, header);
        if (is_older(table, *candidate, best)) {
            best = *candidate;
            *place = candidate;
        }
    }
    return best;
}

INLINE void unindex_key(struct hashed *table, uint32_t *place, uint32_t slot)
{
    const uint32_t index = table->nodes[slot].class_index;
    ring_remove(table, 0, place, slot);
    if (index != STRAY && --table->class_count[index] == 0)
        table->classes_in_use &= ~(1u << index);
}

uint32_t hashed_find_key(struct hashed *posted, const struct match_entry *header)
{
    uint32_t *place;
    return search_keys(posted, header, &place);
}

const struct hashed_node *hashed_guess_key(struct hashed *posted, const struct match_entry *header)
{
    const struct hashed_class class =
        posted->classes[__builtin_ctz(posted->classes_in_use | 1u << (HASHED_CLASSES - 1))];
    return &posted->nodes[*bucket_of(posted, 0, header->tag & ~class.ignore,
                                     header->source & class.source_mask)];
}

bool hashed_is_hidden(const struct hashed *posted, uint32_t slot)
{
    return posted->nodes[slot].class_index == HIDDEN;
}

__attribute__((noinline)) static void unindex_slot(struct hashed *posted, uint32_t slot)
{
    const struct hashed_node *node = &posted->nodes[slot];
    unindex_key(posted, place_of_key(posted, node->class_index, &node->entry), slot);
}

void hashed_hide_key(struct hashed *posted, uint32_t slot)
{
    struct hashed_node *node = &posted->nodes[slot];
    if (node->class_index <= STRAY)
        unindex_slot(posted, slot);
    node->class_index = HIDDEN;
}

void hashed_remove_key(struct hashed *posted, uint32_t slot)
{
    hashed_hide_key(posted, slot);
    release(posted, slot);
}

INLINE bool take_slot(struct hashed *posted, uint32_t *place, uint32_t slot,
                      struct match_entry *found)
{
    if (slot == HASHED_NONE)
        return false;
    *found = posted->nodes[slot].entry;
    if (posted->indexed)
        unindex_key(posted, place, slot);
    release(posted, slot);
    return true;
}

__attribute__((noinline)) static bool take_among_classes(struct hashed *posted,
                                                         const struct match_entry *header,
                                                         struct match_entry *found)
{
    uint32_t *place;
    const uint32_t slot = search_keys(posted, header, &place);
    return take_slot(posted, place, slot, found);
}

/* A deep list mostly has one class, and then there are no ages to compare. */
__attribute__((noinline)) static bool
take_any_key(struct hashed *posted, const struct match_entry *header, struct match_entry *found)
{
    const uint32_t classes = posted->classes_in_use;
    if (!classes || classes & (classes - 1) || posted->strays != HASHED_NONE)
        return take_among_classes(posted, header, found);
    uint32_t *place = locate(posted, HASHED_POSTED, (uint32_t)__builtin_ctz(classes), header);
    return take_slot(posted, place, *place, found);
}

bool hashed_take_key(struct hashed *posted, const struct match_entry *header,
                     struct match_entry *found)
{
    const uint32_t oldest = hashed_oldest(posted);
    const struct hashed_node *node = &posted->nodes[oldest];
    if (node->class_index != QUEUED || !match_accepts(&node->entry, header))
        return take_any_key(posted, header, found);
    *found = node->entry;
    release(posted, oldest);
    return true;
}

/* Unexpected headers. A class is learnt from the first search, and lasts until the list is empty.
 */

INLINE void index_header(struct hashed *table, uint32_t index, uint32_t slot)
{
    ring_append(table, index, locate(table, HASHED_UNEXPECTED, index, &table->nodes[slot].entry),
                slot);
}

uint32_t hashed_insert_header(struct hashed *unexpected, const struct match_entry *header)
{
    const uint32_t slot = allocate(unexpected, header);
    FOR_EACH_CLASS (index, unexpected) {
        index_header(unexpected, index, slot);
    }
    return slot;
}

static uint32_t find_by_new_class(struct hashed *table, const struct match_entry *key)
{
    const uint32_t index = add_class(table, class_of(key));
    for (uint32_t slot = hashed_oldest(table); slot; slot = table->nodes[slot].newer) {
        if (index != STRAY)
            index_header(table, index, slot);
        else if (match_accepts(key, &table->nodes[slot].entry))
            return slot;
    }
    return index == STRAY ? HASHED_NONE : *locate(table, HASHED_UNEXPECTED, index, key);
}

__attribute__((noinline)) uint32_t hashed_find_header(struct hashed *unexpected,
                                                      const struct match_entry *key)
{
    /* Traffic that is received in its order of arrival never builds an index. */
    const uint32_t oldest = hashed_oldest(unexpected);
    if (oldest == HASHED_NONE || match_accepts(key, &unexpected->nodes[oldest].entry))
        return oldest;
    const uint32_t index = find_class(unexpected, class_of(key));
    if (index == STRAY)
        return find_by_new_class(unexpected, key);
    return *locate(unexpected, HASHED_UNEXPECTED, index, key);
}

__attribute__((noinline)) void hashed_remove_header(struct hashed *unexpected, uint32_t slot)
{
    const struct match_entry *header = &unexpected->nodes[slot].entry;
    FOR_EACH_CLASS (index, unexpected) {
        ring_remove(unexpected, index, locate(unexpected, HASHED_UNEXPECTED, index, header), slot);
    }
    release(unexpected, slot);
    if (unexpected->count == 0)
        unexpected->classes_in_use = 0;
}

void hashed_move(struct hashed *to, const struct hashed *from)
{
    for (uint32_t slot = 0; slot < from->untouched; slot++)
        to->nodes[slot] = from->nodes[slot];
    to->count = from->count;
    to->free = from->free;
    to->untouched = from->untouched;
    to->inserted = from->inserted;
    if (from->indexed)
        index_keys(to);
}

void hashed_compact(struct hashed *to, const struct hashed *from)
{
    ASSERT(!to->count && from->count <= to->capacity && to->kind == from->kind);
    for (uint32_t old = hashed_oldest(from); old; old = from->nodes[old].newer) {
        struct hashed_node *node = &to->nodes[allocate(to, &from->nodes[old].entry)];
        node->age = from->nodes[old].age;
        node->class_index = hashed_is_hidden(from, old) ? HIDDEN : QUEUED;
    }
    to->inserted = from->inserted;
    if (from->indexed)
        index_keys(to);
}

/* The engine's view. */

static bool copy_out(const struct hashed *table, uint32_t slot, struct match_entry *found)
{
    if (slot != HASHED_NONE)
        *found = table->nodes[slot].entry;
    return slot != HASHED_NONE;
}

static bool remove_slot(struct hashed *table, uint32_t slot)
{
    if (slot == HASHED_NONE)
        return false;
    if (table->kind == HASHED_POSTED)
        hashed_remove_key(table, slot);
    else
        hashed_remove_header(table, slot);
    return true;
}

static bool evict(void *list, struct match_entry *found)
{
    const uint32_t slot = hashed_oldest(list);
    return copy_out(list, slot, found) && remove_slot(list, slot);
}

__attribute__((flatten)) static void insert_key(void *list, const struct match_entry *key)
{
    hashed_insert_key(list, key);
}

__attribute__((flatten)) static bool take_key(void *list, const struct match_entry *header,
                                              struct match_entry *found)
{
    return hashed_take_key(list, header, found);
}

static bool peek_key(void *list, const struct match_entry *header, struct match_entry *found)
{
    return copy_out(list, hashed_find_key(list, header), found);
}

/* Walks from both ends, since programs cancel their oldest or their newest receives first. */
static uint32_t find_in_ring(const struct hashed *table, uint32_t first, uint64_t cookie)
{
    if (first == HASHED_NONE)
        return HASHED_NONE;
    for (uint32_t ahead = first, behind = table->nodes[first].link.previous;;) {
        if (table->nodes[ahead].entry.cookie == cookie)
            return ahead;
        if (table->nodes[behind].entry.cookie == cookie)
            return behind;
        if (ahead == behind || table->nodes[ahead].link.next == behind)
            return HASHED_NONE;
        ahead = table->nodes[ahead].link.next;
        behind = table->nodes[behind].link.previous;
    }
}

bool hashed_cancel_key(struct hashed *posted, const struct match_entry *key)
{
    const uint32_t oldest = hashed_oldest(posted);
    if (oldest != HASHED_NONE && posted->nodes[oldest].entry.cookie == key->cookie)
        return remove_slot(posted, oldest);
    if (!posted->indexed)
        index_keys(posted);
    const uint32_t index = find_class(posted, class_of(key));
    uint32_t slot = find_in_ring(posted, *place_of_key(posted, index, key), key->cookie);
    if (slot == HASHED_NONE && index != STRAY)
        slot = find_in_ring(posted, posted->strays, key->cookie);
    return remove_slot(posted, slot);
}

static bool cancel_key(void *list, const struct match_entry *key)
{
    return hashed_cancel_key(list, key);
}

static void insert_header(void *list, const struct match_entry *header)
{
    hashed_insert_header(list, header);
}

static bool take_header(void *list, const struct match_entry *key, struct match_entry *found)
{
    const uint32_t slot = hashed_find_header(list, key);
    return copy_out(list, slot, found) && remove_slot(list, slot);
}

static bool peek_header(void *list, const struct match_entry *key, struct match_entry *found)
{
    return copy_out(list, hashed_find_header(list, key), found);
}

static bool cancel_header(void *list, const struct match_entry *header)
{
    struct hashed *table = list;
    uint32_t slot = hashed_oldest(table);
    while (slot != HASHED_NONE && table->nodes[slot].entry.cookie != header->cookie)
        slot = table->nodes[slot].newer;
    return remove_slot(table, slot);
}

const struct match_list_ops hashed_posted_ops = {insert_key, take_key, peek_key, cancel_key, evict};

struct match_list hashed_list(struct hashed *table)
{
    static const struct match_list_ops unexpected_ops = {insert_header, take_header, peek_header,
                                                         cancel_header, evict};
    return (struct match_list){table->kind == HASHED_POSTED ? &hashed_posted_ops : &unexpected_ops,
                               table, table->capacity};
}
