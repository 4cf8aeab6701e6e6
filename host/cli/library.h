/* The shared libweir beside this program: the very code that applications run. */
#ifndef WEIR_CLI_LIBRARY_H
#define WEIR_CLI_LIBRARY_H

#include <stdbool.h>
#include <weir.h>

/* clang-format off */
#define LIBRARY_CALLS(CALL) \
    CALL(open) CALL(close) CALL(address) CALL(peer_add) CALL(send) CALL(receive) CALL(poll) \
    CALL(counter) CALL(last_error) CALL(set_log)
/* clang-format on */

#define LIBRARY_FIELD(call) __typeof__(weir_##call) *(call);

struct library {
    LIBRARY_CALLS(LIBRARY_FIELD)
};

/* On failure, weir_last_error() says why. */
bool library_load(struct library *library);

#endif
