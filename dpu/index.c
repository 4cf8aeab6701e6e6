#include "dpu/index.h"

#include <rte_hash.h>
#include <rte_jhash.h>
#include <stdatomic.h>
#include <stdio.h>

#include "dpu/arena.h"
#include "host/base/base.h"
#include "host/base/random.h"

enum {
    FIRST_CAPACITY = 64,
    GROWTH = 2,
    BYTES_PER_ENTRY = 96, /* a key and its value, two buckets' shares, and two rings' */
};

struct key {
    uint64_t first, second;
};

static uint32_t hash_key(const void *key, uint32_t length, uint32_t seed)
{
    (void)length;
    return rte_jhash(key, sizeof(struct key), seed);
}

static struct rte_hash *create(uint32_t capacity)
{
    static _Atomic unsigned made; /* names are global */
    char name[RTE_HASH_NAMESIZE];
    snprintf(name, sizeof name, "weir-%u", made++);
    const struct rte_hash_parameters parameters = {
        .name = name,
        .entries = capacity,
        .key_len = sizeof(struct key),
        .hash_func = hash_key,
        .hash_func_init_val = (uint32_t)random_word(), /* clients choose the keys */
        .extra_flag = RTE_HASH_EXTRA_FLAGS_EXT_TABLE,  /* so that every place can be used */
    };
    return arena_hash(parameters, (size_t)capacity * BYTES_PER_ENTRY);
}

static void enter(const struct rte_hash *hash, const void *key, void *value)
{
    __attribute__((unused)) const int status = rte_hash_add_key_data(hash, key, value);
    ASSERT(status == 0);
}

static bool grow(struct index *index)
{
    const uint32_t capacity = index->hash ? GROWTH * index->capacity : FIRST_CAPACITY;
    struct rte_hash *hash = capacity > index->capacity ? create(capacity) : NULL;
    if (!hash)
        return false;
    const void *key;
    void *value;
    for (uint32_t next = 0; index->hash && rte_hash_iterate(index->hash, &key, &value, &next) >= 0;)
        enter(hash, key, value);
    arena_free_hash(index->hash);
    index->hash = hash;
    index->capacity = capacity;
    return true;
}

void *index_find(const struct index *index, uint64_t first, uint64_t second)
{
    void *value;
    return index->count &&
                   rte_hash_lookup_data(index->hash, &(struct key){first, second}, &value) >= 0
               ? value
               : NULL;
}

bool index_add(struct index *index, uint64_t first, uint64_t second, void *value)
{
    ASSERT(value && !index_find(index, first, second));
    if (index->count == index->capacity && !grow(index))
        return false;
    enter(index->hash, &(struct key){first, second}, value);
    index->count++;
    return true;
}

bool index_remove(struct index *index, uint64_t first, uint64_t second)
{
    if (!index->count || rte_hash_del_key(index->hash, &(struct key){first, second}) < 0)
        return false;
    index->count--;
    return true;
}

void index_close(struct index *index, void (*release)(void *value))
{
    const void *key;
    void *value;
    for (uint32_t next = 0;
         release && index->hash && rte_hash_iterate(index->hash, &key, &value, &next) >= 0;)
        release(value);
    arena_free_hash(index->hash);
    *index = (struct index){0};
}
