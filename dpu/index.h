/* An rte_hash from two words to a pointer, which grows with what it holds. All zero at first. */
#ifndef WEIR_DPU_INDEX_H
#define WEIR_DPU_INDEX_H

#include <stdbool.h>
#include <stdint.h>

struct index {
    struct rte_hash *hash;
    uint32_t count, capacity;
};

/* NULL if the key is absent. */
void *index_find(const struct index *index, uint64_t first, uint64_t second);
/* The key is absent, and the value is not NULL. False without memory. */
bool index_add(struct index *index, uint64_t first, uint64_t second, void *value);
/* False if the key was absent. */
bool index_remove(struct index *index, uint64_t first, uint64_t second);
/* Frees the table, after passing each value to `release`, if that is not NULL. */
void index_close(struct index *index, void (*release)(void *value));

#endif
