/*
 * Tells the statistics which kind of call the application is blocked in. If they are wanted, an
 * adapter puts wrappers in the place of its blocking entries, so otherwise this costs nothing.
 */
#ifndef WEIR_PLUGIN_TIMING_H
#define WEIR_PLUGIN_TIMING_H

#include <stdatomic.h>
#include <stdbool.h>
#include <weir.h>

#include "host/adapters/common/arity.h"

/*
 * A flag for each kind, since calls nest: a library's collective is made of sends and receives.
 * They order nothing. Of several threads in one kind of call, the first to return clears it.
 */
extern __attribute__((visibility("hidden"))) _Atomic bool timing_inside[WEIR_CALL_WINDOW + 1];

/* Returns whether to put the wrappers in. `is_running` is false while MPI starts or ends. */
bool timing_start(weir_endpoint *endpoint, bool (*is_running)(void));

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these make declarators */
/* Defines `prefix`_`name`, which calls `prefix`_plain_`name` between two statements. */
#define WRAPPER(prefix, name, arity, before, after) \
    static void *_Atomic prefix##_plain_##name; \
    static uintptr_t prefix##_##name PARAMETERS(arity) \
    { \
        before; \
        const uintptr_t result = \
            PASS_ON(atomic_load_explicit(&prefix##_plain_##name, memory_order_relaxed), arity); \
        after; \
        return result; \
    }

/* Puts that wrapper round the function in `slot`, if there is one. Each wraps only one function. */
#define WRAP(prefix, name, slot) \
    if ((slot) && (void *)(slot) != (void *)prefix##_##name) { \
        prefix##_plain_##name = (void *)(slot); \
        (slot) = (void *)prefix##_##name; \
    }

#define TIMED(name, arity, kind) \
    WRAPPER(timed, name, arity, \
            atomic_store_explicit(&timing_inside[kind], true, memory_order_relaxed), \
            atomic_store_explicit(&timing_inside[kind], false, memory_order_relaxed))
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

#endif
