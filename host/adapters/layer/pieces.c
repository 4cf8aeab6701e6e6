#include "host/adapters/layer/pieces.h"

#include <stdlib.h>

#include "host/adapters/common/errors.h"
#include "host/adapters/layer/cursor.h"

static void stay(struct block_list *list)
{
    (void)list;
}

static struct extent all_bytes(struct block_list *list)
{
    (void)list;
    return (struct extent){0, INT64_MAX};
}

static struct block_list contiguous = {stay, all_bytes};

static int start(const struct window *window, const struct weir_transfer *whole,
                 const struct type *const types[SIDES], struct pieces *pieces)
{
    const bool is_there[SIDES] = {true, whole->origin, whole->result};
    struct cursor *cursors[SIDES] = {0};
    int code = MPI_SUCCESS;
    for (enum access_side side = 0; side < SIDES && !code; side++) {
        if (!types[side])
            pieces->sides[side] = is_there[side] ? &contiguous : NULL;
        else if ((cursors[side] = cursor_new(&types[side]->outline, types[side]->extent, NULL)))
            pieces->sides[side] = cursor_blocks(cursors[side]);
        else
            code = error_out_of_memory("an access's datatypes");
    }
    const int status = code ? WEIR_OK : access_in_pieces(window->weir, whole, pieces);
    for (enum access_side side = 0; side < SIDES; side++)
        free(cursors[side]);
    return status ? error_class_of(status) : code;
}

int pieces_start(const struct window *window, struct weir_transfer whole,
                 const struct type *const types[SIDES], size_t element, struct request *request)
{
    whole.target_layout = whole.origin_layout = whole.result_layout = NULL;
    whole.flags = request ? WEIR_REQUEST : 0;
    whole.context = request;
    if (request)
        request_open_pieces(request);
    const struct weir_transfer empty = {sizeof empty, WEIR_WRITE, .rank = whole.rank};
    const bool lends_epoch = window_forgives(window, weir_window_access(window->weir, &empty)) &&
                             weir_lock(window->weir, whole.rank, WEIR_NOCHECK) == WEIR_OK;
    struct pieces pieces = {.element = element,
                            .dynamic = window->flavor == MPI_WIN_FLAVOR_DYNAMIC};
    int code = start(window, &whole, types, &pieces);
    const int status = lends_epoch ? weir_unlock(window->weir, whole.rank) : WEIR_OK;
    if (status && !code)
        code = error_of_call(status);
    if (request) {
        layer_enter();
        request_close_pieces(request, pieces.started);
        layer_leave();
    }
    return code;
}
