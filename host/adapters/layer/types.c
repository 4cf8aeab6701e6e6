#include "host/adapters/layer/types.h"

#include <stdlib.h>

#include "host/adapters/common/log.h"
#include "host/adapters/layer/flatten.h"

struct type *type_buckets[1 << HANDLE_BITS];

static int key; /* of the attribute by which the library tells of a type's end */

static void destroy(struct type *type)
{
    weir_layout_free(type->layout);
    outline_free(&type->outline);
    free(type);
}

void type_release(struct type *type)
{
    if (type && !--type->references)
        destroy(type);
}

static void forget(struct type *type)
{
    struct type **link = &type_buckets[handle_bucket(type->handle)];
    while (*link != type)
        link = &(*link)->next;
    *link = type->next;
    type_release(type);
}

static int type_has_ended(MPI_Datatype handle, int own_key, void *value, void *state)
{
    (void)handle, (void)own_key, (void)state;
    layer_enter();
    forget(value);
    layer_leave();
    return MPI_SUCCESS;
}

bool types_start(void)
{
    return library.Type_create_keyval(library_copy_nothing, type_has_ended, &key, NULL) ==
           MPI_SUCCESS;
}

static struct type describe(MPI_Datatype handle, const struct flat *flat)
{
    struct type type = {.handle = handle,
                        .size = (size_t)flat->size,
                        .extent = flat->extent,
                        .references = 1,
                        .predefined = flat->predefined,
                        .element =
                            element_of(flat->basic, flat->basic_combiner, (size_t)flat->basic_size),
                        .element_size = (size_t)flat->basic_size,
                        .outline = flat->outline};
    /* The first block lies where the loops round it and its own item put it. */
    int64_t first = 0;
    for (size_t i = 0; i < flat->outline.count && (!i || flat->outline.items[i - 1].items); i++)
        first += flat->outline.items[i].displacement;
    type.is_displaced = first != 0;
    for (unsigned operation = 0; operation < 32; operation++)
        if (type.element.reductions >> operation & 1 &&
            !weir_reduction_element(operation, type.element.type))
            type.element.reductions &= ~(1u << operation);
    const bool one_block = outline_is_one_block(&flat->outline);
    type.start = one_block ? flat->outline.items->displacement : 0;
    const bool is_dense = !type.size || (one_block && flat->extent == flat->size);
    type.contiguous_count = is_dense ? INT64_MAX / larger(type.size, 1) : one_block;
    /* The target of an access has no other way to be displaced. */
    if (is_dense && !type.start)
        return type;
    if (flat->outline.count > WEIR_LAYOUT_ITEMS ||
        weir_layout_create(flat->outline.items, flat->outline.count, flat->extent, &type.layout))
        type.layout = NULL;
    return type;
}

/* Not inside the gate. */
static int study(MPI_Datatype handle, struct type **type)
{
    if (library.Send(&key, 1, handle, MPI_PROC_NULL, 0, library.quiet) != MPI_SUCCESS)
        return FORWARD;
    struct flat flat = flatten(handle);
    const bool failed = flat.outline.failed, understood = flat.outline.size == (uint64_t)flat.size;
    if (!failed && understood && (*type = malloc(sizeof **type))) {
        **type = describe(handle, &flat);
        return MPI_SUCCESS;
    }
    outline_free(&flat.outline);
    if (failed || understood)
        return error_out_of_memory("a datatype");
    plugin_log(WEIR_LOG_ERROR, "MPI_Type_get_contents() does not account for a datatype's size; "
                               "run this program with --pmpi off");
    return MPI_ERR_TYPE;
}

ASIDE int type_learn(MPI_Datatype handle)
{
    struct type *type = NULL;
    layer_leave();
    int code = study(handle, &type);
    layer_enter();
    if (!type)
        return code;
    if (type_known(handle)) {
        destroy(type);
        return MPI_SUCCESS;
    }
    type->next = type_buckets[handle_bucket(handle)];
    type_buckets[handle_bucket(handle)] = type;
    if (type->predefined)
        return MPI_SUCCESS;
    layer_leave();
    code = library.Type_set_attr(handle, key, type);
    layer_enter();
    if (code)
        forget(type);
    return code;
}
