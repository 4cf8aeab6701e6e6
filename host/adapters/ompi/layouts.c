#include "host/adapters/ompi/layouts.h"

#include <opal/datatype/opal_datatype_internal.h>
#include <stdlib.h>

enum { ITEMS_ON_STACK = 32 };

static void forget(ompi_datatype_t *type)
{
    const uint64_t word = atomic_exchange(layout_word(type), LAYOUT_UNKNOWN);
    ASSERT(word > LAYOUT_IMPOSSIBLE);
    weir_layout_free((weir_layout *)(uintptr_t)word);
}

/*
 * A type that has a layout moves to this subclass, which only adds a destructor. An attribute would
 * do too, but costs a hash table for each type, and a lock that all threads share.
 */
typedef ompi_datatype_t flattened_type;
static OBJ_CLASS_INSTANCE(flattened_type, ompi_datatype_t, NULL, forget);

void layouts_start(void)
{
    opal_class_initialize(OBJ_CLASS(flattened_type));
}

/* Open MPI marks both ends of a loop, and displaces only the blocks. False if it is too deep. */
static bool translate(const dt_type_desc_t *description, struct weir_layout_item *items,
                      size_t *count)
{
    size_t loops[WEIR_LAYOUT_DEPTH], depth = 0, used = 0;
    for (size_t i = 0; i < description->used; i++) {
        const dt_elem_desc_t *entry = &description->desc[i];
        const ddt_elem_desc_t *block = &entry->elem;
        if (block->common.type == OPAL_DATATYPE_LOOP) {
            if (depth == WEIR_LAYOUT_DEPTH)
                return false;
            loops[depth++] = used;
            items[used++] = (struct weir_layout_item){sizeof *items, .stride = entry->loop.extent,
                                                      .count = entry->loop.loops};
        } else if (block->common.type == OPAL_DATATYPE_END_LOOP) {
            if (!depth)
                return false;
            const size_t loop = loops[--depth];
            items[loop].items = (uint32_t)(used - loop - 1);
        } else if (block->common.flags & OPAL_DATATYPE_FLAG_DATA) {
            const size_t element = opal_datatype_basicDatatypes[block->common.type]->size;
            items[used++] = (struct weir_layout_item){sizeof *items, 0,
                                                      block->disp,   block->extent,
                                                      block->count,  block->blocklen * element};
        }
    }
    *count = used;
    return true;
}

/* Returns one of Weir's codes. */
static int flatten(const opal_datatype_t *type, weir_layout **layout)
{
    const dt_type_desc_t *description = type->opt_desc.used ? &type->opt_desc : &type->desc;
    if (description->used > WEIR_LAYOUT_ITEMS)
        return WEIR_ELIMIT;
    struct weir_layout_item few[ITEMS_ON_STACK];
    struct weir_layout_item *items =
        description->used <= ITEMS_ON_STACK ? few : malloc(description->used * sizeof *items);
    if (!items)
        return WEIR_ENOMEM;
    size_t count;
    const int status = translate(description, items, &count)
                           ? weir_layout_create(items, count, type->ub - type->lb, layout)
                           : WEIR_ELIMIT;
    if (items != few)
        free(items);
    return status;
}

ASIDE uint64_t layout_make(ompi_datatype_t *type)
{
    weir_layout *layout = NULL;
    if (flatten(&type->super, &layout) == WEIR_ENOMEM)
        return LAYOUT_UNKNOWN;
    const uint64_t word = layout ? (uintptr_t)layout : LAYOUT_IMPOSSIBLE;
    uint64_t earlier = LAYOUT_UNKNOWN;
    if (!atomic_compare_exchange_strong(layout_word(type), &earlier, word)) {
        weir_layout_free(layout);
        return earlier;
    }
    /* The few predefined types with gaps are of another class, and last as long as the process. */
    opal_object_t *object = &type->super.super;
    if (layout && object->obj_class == OBJ_CLASS(ompi_datatype_t))
        object->obj_class = OBJ_CLASS(flattened_type);
    return word;
}
