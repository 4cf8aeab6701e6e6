#include "host/adapters/osc/pieces.h"

enum { BLOCKS_AT_ONCE = 64 };

/* Open MPI's convertor lists the blocks. From a buffer at zero, it gives their displacements. */
struct listing {
    struct block_list list;
    const struct data *data;
    opal_convertor_t convertor;
    struct iovec blocks[BLOCKS_AT_ONCE];
    uint32_t listed, used;
};

static void rewind_listing(struct block_list *list)
{
    struct listing *listing = CONTAINER_OF(list, struct listing, list);
    opal_convertor_cleanup(&listing->convertor);
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &listing->data->type->super,
                                             listing->data->count, NULL, 0, &listing->convertor);
    listing->listed = listing->used = 0;
}

static struct extent next_block(struct block_list *list)
{
    struct listing *listing = CONTAINER_OF(list, struct listing, list);
    if (listing->used == listing->listed) {
        size_t bytes;
        listing->used = 0;
        listing->listed = BLOCKS_AT_ONCE;
        opal_convertor_raw(&listing->convertor, listing->blocks, &listing->listed, &bytes);
        ASSERT(listing->listed);
    }
    const struct iovec *block = &listing->blocks[listing->used++];
    return (struct extent){(intptr_t)block->iov_base, block->iov_len};
}

int pieces_start(ompi_win_t *win, struct weir_transfer whole, const struct data sides[SIDES],
                 size_t element, size_t *started)
{
    struct listing listings[SIDES];
    struct pieces pieces = {.element = element, .dynamic = win->w_flavor == MPI_WIN_FLAVOR_DYNAMIC};
    for (enum access_side side = 0; side < SIDES; side++) {
        listings[side].list = (struct block_list){rewind_listing, next_block};
        listings[side].data = &sides[side];
        OBJ_CONSTRUCT(&listings[side].convertor, opal_convertor_t);
        pieces.sides[side] = sides[side].type ? &listings[side].list : NULL;
    }
    whole.origin = sides[SIDE_ORIGIN].buffer;
    whole.result = sides[SIDE_RESULT].buffer;
    whole.target_layout = whole.origin_layout = whole.result_layout = NULL;
    const int status = access_in_pieces(window_of(win), &whole, &pieces);
    for (enum access_side side = 0; side < SIDES; side++)
        OBJ_DESTRUCT(&listings[side].convertor);
    *started = pieces.started;
    return status ? error_class_of(status) : MPI_SUCCESS;
}
