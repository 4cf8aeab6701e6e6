/* Traffic of every kind that stops at the first error. Whatever succeeds must be right. */
#ifndef WEIR_TESTS_CORE_TRADE_H
#define WEIR_TESTS_CORE_TRADE_H

#include "tests/conformance/operation.h"

enum { MOST_TRADED = 2048 };

struct trade {
    struct rank *rank;
    size_t depth;                  /* tiny messages each way, beside one of each kind */
    int status;                    /* the first error */
    const _Atomic bool *abandoned; /* may be NULL; once it is set, a round stops waiting */
    uint64_t idle_since;
    size_t count;
    struct traded {
        struct operation *operation;
        int other; /* or ANY_RANK */
        bool is_receive;
        size_t length;
        uint64_t data;
    } operations[MOST_TRADED];
};

/* An error must come with its cause. The second takes the status that a call has just returned. */
void trade_note_error(struct trade *trade, int status, const char *reason);
bool trade_succeeds(struct trade *trade, int status);

/* For a job of two ranks. False if either could not open. */
bool trade_open_both(struct trade *trade);

/* Naps in a long wait, such as that for the news of a death. */
void nap_if_idle(struct trade *trade, bool has_moved);
/* As try_progress(), with such naps. */
int trade_progress(struct trade *trade);
/* Polls for the completions of operations that are no `struct operation`. False after an error. */
bool trade_complete(struct trade *trade, int count);

/* One round with every other rank but `without`. After an error, operations are left under way. */
bool trade_round(struct trade *trade, uint64_t round, int without);

/* Waits for the operations with this rank to end, as they must once it is dead. */
void trade_await(struct trade *trade, int other);

/* Closes the endpoint, whatever its state, and frees what is left. */
void trade_close(struct trade *trade);

#endif
