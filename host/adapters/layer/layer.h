/*
 * The MPI layer's back end: an adapter on MPI's public interface, with no protocol of its own.
 *
 * Its state is behind one gate, which functions expect to be inside unless they say otherwise. They
 * return MPI's error codes, or FORWARD.
 */
#ifndef WEIR_LAYER_LAYER_H
#define WEIR_LAYER_LAYER_H

#include <weir_coll.h>

#include "host/adapters/layer/library.h"
#include "host/base/base.h"
#include "host/core/gate.h"

/* The call is the library's: its communicator is, or it has a fault that the library will name. */
enum { FORWARD = -1 };

struct layer {
    weir_endpoint *endpoint;
    bool threaded; /* threads may call at once */
    /*
     * They may, but only for a session's sake. The endpoint is not made for that, so a call on
     * nothing but the library's requests leaves it alone.
     */
    bool has_strangers;
    bool collectives; /* on every rank */
    struct gate gate;
    _Atomic(void *) insider; /* the thread that is inside by the gate; orders nothing */
    void *entries[CALLS];
};

extern __attribute__((visibility("hidden"))) struct layer layer;

void layer_enter_among_threads(void);
void layer_leave_among_threads(void);

static inline void layer_enter(void)
{
    if (UNLIKELY(layer.threaded))
        layer_enter_among_threads();
}

static inline void layer_leave(void)
{
    if (UNLIKELY(layer.threaded))
        layer_leave_among_threads();
}

/* These print the cause, for which an MPI error code has no room. */
__attribute__((cold)) int error_of_call(int status);
__attribute__((cold)) int error_of_completion(const struct weir_completion *completion);
__attribute__((cold)) int error_out_of_memory(const char *what);

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses): these make declarators */
/* Starts the definition of what serves MPI_`name`. It is called outside the gate. */
#define ENTRY_OF_TYPE(type, name, parameters) \
    static type serve_##name parameters; \
    __attribute__((constructor)) static void enrol_##name(void) \
    { \
        layer.entries[CALL_##name] = serve_##name; \
    } \
    static type serve_##name parameters
#define ENTRY(name, parameters) ENTRY_OF_TYPE(int, name, parameters)

/* The library's function in the place of an entry. */
#define THEIRS(name) ((__typeof__(&serve_##name))library.calls[CALL_##name])

/* An entry that is `served`, an expression, unless that gives FORWARD. */
#define SERVE_PLAINLY(name, parameters, arguments, served) \
    ENTRY(name, parameters) \
    { \
        const int code = served; \
        return LIKELY(code != FORWARD) ? code : THEIRS(name) arguments; \
    }

/* The same as one function, for a hot path. */
#define SERVE(name, parameters, arguments, served) \
    FLAT SERVE_PLAINLY(name, parameters, arguments, served)
/* NOLINTEND(bugprone-macro-parentheses) */
/* clang-format on */

#endif
