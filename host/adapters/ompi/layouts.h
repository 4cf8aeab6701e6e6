/* Each datatype's weir_layout, which is made when the type is first used and ends with the type. */
#ifndef WEIR_OMPI_LAYOUTS_H
#define WEIR_OMPI_LAYOUTS_H

#include <stdatomic.h>

#include "host/adapters/ompi/pml.h"

/* In a type's word for the PML, beside a layout's address. Open MPI clears it in every new type. */
enum { LAYOUT_UNKNOWN = 0, LAYOUT_IMPOSSIBLE = 1 };

/* Storing a layout releases its contents. */
static inline _Atomic uint64_t *layout_word(ompi_datatype_t *type)
{
    return (_Atomic uint64_t *)&type->pml_data;
}

/* Before any thread asks for a layout. */
void layouts_start(void);

uint64_t layout_make(ompi_datatype_t *type);

/* NULL if the type has too many items or is nested too deeply, or memory has run out. */
static inline weir_layout *layout_of(ompi_datatype_t *type)
{
    uint64_t word = atomic_load_explicit(layout_word(type), memory_order_acquire);
    if (UNLIKELY(word == LAYOUT_UNKNOWN))
        word = layout_make(type);
    return word > LAYOUT_IMPOSSIBLE ? (weir_layout *)(uintptr_t)word : NULL;
}

#endif
