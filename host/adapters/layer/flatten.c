#include "host/adapters/layer/flatten.h"

#include <stdlib.h>

#include "host/adapters/layer/library.h"

/* The arguments of the call that made a type. */
struct contents {
    int combiner;
    MPI_Count integer_count, address_count, large_count, type_count;
    MPI_Count *numbers; /* the integers, the addresses and the large counts, in that order */
    MPI_Datatype *types;
};

static struct contents envelope_of(MPI_Datatype type)
{
    struct contents contents = {0};
    int integers, addresses, types;
    if (library.Type_get_envelope_c) {
        library.Type_get_envelope_c(type, &contents.integer_count, &contents.address_count,
                                    &contents.large_count, &contents.type_count,
                                    &contents.combiner);
        return contents;
    }
    library.Type_get_envelope(type, &integers, &addresses, &types, &contents.combiner);
    return (struct contents){contents.combiner, integers, addresses, 0, types, NULL, NULL};
}

static bool read_contents(MPI_Datatype type, struct contents *contents)
{
    const MPI_Count integers = contents->integer_count, addresses = contents->address_count;
    int *narrow = calloc((size_t)integers + 1, sizeof *narrow);
    contents->numbers =
        calloc((size_t)(integers + addresses + contents->large_count) + 1, sizeof(MPI_Count));
    contents->types = calloc((size_t)contents->type_count + 1, sizeof type);
    const bool has_room = narrow && contents->numbers && contents->types;
    MPI_Count *wide = has_room ? contents->numbers + integers : NULL;
    if (has_room && library.Type_get_contents_c)
        library.Type_get_contents_c(type, integers, addresses, contents->large_count,
                                    contents->type_count, narrow, wide, wide + addresses,
                                    contents->types);
    else if (has_room)
        library.Type_get_contents(type, (int)integers, (int)addresses, (int)contents->type_count,
                                  narrow, wide, contents->types);
    for (MPI_Count i = 0; has_room && i < integers; i++)
        contents->numbers[i] = narrow[i];
    free(narrow);
    return has_room;
}

static bool is_predefined(const struct contents *contents)
{
    const int combiner = contents->combiner;
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER ||
           combiner == OF_THIS_ABI(20, -1, 117); /* MPI_COMBINER_VALUE_INDEX */
}

/* A predefined type with a gap inside is a pair, whose index comes last. */
static void add_predefined(struct flat *flat, MPI_Datatype type, const struct contents *contents)
{
    MPI_Count start, span, index = sizeof(int);
    flat->basic = type;
    flat->basic_combiner = contents->combiner;
    flat->basic_size = flat->size;
    library.Type_get_true_extent_x(type, &start, &span);
    if (span == flat->size)
        index = 0;
    else if (contents->type_count == 2 && contents->types)
        library.Type_size_x(contents->types[1], &index);
    outline_add_block(&flat->outline, start, (uint64_t)(flat->size - index));
    outline_add_block(&flat->outline, start + span - index, (uint64_t)index);
}

/* `count` runs of `length` copies of `part`, which lie `unit` apart. */
static void add_runs(struct outline *outline, const struct outline *part, int64_t unit,
                     int64_t displacement, MPI_Count count, MPI_Count length, int64_t stride)
{
    struct outline run = {0};
    outline_add(&run, part, 0, (uint64_t)length, unit);
    outline_add(outline, &run, displacement, (uint64_t)count, stride);
    outline_free(&run);
}

/* Of `size` places along an axis, it takes runs of `length`, every `period` from `start` on. */
struct axis {
    MPI_Count size, start, length, period;
};

static struct axis subarray_axis(const struct contents *contents, MPI_Count axis)
{
    const MPI_Count axes = contents->numbers[0];
    const MPI_Count *sizes = contents->numbers + (contents->large_count ? 2 : 1);
    return (struct axis){sizes[axis], sizes[2 * axes + axis], sizes[axes + axis], sizes[axis]};
}

static struct axis darray_axis(const struct contents *contents, MPI_Count axis)
{
    const MPI_Count *numbers = contents->numbers, axes = numbers[2];
    const MPI_Count *sizes = numbers + (contents->large_count ? contents->integer_count : 3);
    const MPI_Count *ways = numbers + 3 + (contents->large_count ? 0 : axes);
    const MPI_Count *grid = ways + 2 * axes, size = sizes[axis];
    MPI_Count position = numbers[1], length = ways[axes + axis];
    for (MPI_Count later = axis + 1; later < axes; later++)
        position /= grid[later];
    if (ways[axis] == MPI_DISTRIBUTE_NONE || length == MPI_DISTRIBUTE_DFLT_DARG)
        length = ways[axis] == MPI_DISTRIBUTE_CYCLIC ? 1 : (size + grid[axis] - 1) / grid[axis];
    return (struct axis){size, position % grid[axis] * length, length, grid[axis] * length};
}

static void add_array(struct outline *outline, const struct contents *contents,
                      const struct flat *element)
{
    const bool is_subarray = contents->combiner == MPI_COMBINER_SUBARRAY;
    const MPI_Count axes = contents->numbers[is_subarray ? 0 : 2];
    const bool by_rows = contents->numbers[contents->integer_count - 1] == MPI_ORDER_C;
    struct outline inner = {0};
    outline_add(&inner, &element->outline, 0, 1, 0);
    int64_t unit = element->extent;
    for (MPI_Count i = 0; i < axes; i++) {
        const struct axis axis =
            (is_subarray ? subarray_axis : darray_axis)(contents, by_rows ? axes - 1 - i : i);
        const MPI_Count room = axis.size - axis.start - axis.length;
        const MPI_Count whole = room < 0 ? 0 : room / axis.period + 1;
        const MPI_Count rest = axis.start + whole * axis.period;
        struct outline outer = {0};
        add_runs(&outer, &inner, unit, axis.start * unit, whole, axis.length, axis.period * unit);
        if (rest < axis.size)
            outline_add(&outer, &inner, rest * unit, (uint64_t)(axis.size - rest), unit);
        outline_free(&inner);
        inner = outer;
        unit *= axis.size;
    }
    outline_add(outline, &inner, 0, 1, 0);
    outline_free(&inner);
}

static void add_list(struct outline *outline, const MPI_Count *numbers, bool one_length,
                     int64_t unit, const struct flat *element)
{
    const MPI_Count count = numbers[0], *lengths = numbers + 1;
    const MPI_Count *displacements = lengths + (one_length ? 1 : count);
    for (MPI_Count i = 0; i < count; i++)
        outline_add(outline, &element->outline, displacements[i] * unit,
                    (uint64_t)lengths[one_length ? 0 : i], element->extent);
}

/* For the combiners that take one type. */
static void add_derived(struct outline *outline, const struct contents *contents,
                        const struct flat *element)
{
    const MPI_Count *numbers = contents->numbers, extent = element->extent;
    const int combiner = contents->combiner;
    switch (combiner) {
    case MPI_COMBINER_DUP:
    case MPI_COMBINER_RESIZED:
        outline_add(outline, &element->outline, 0, 1, 0);
        break;
    case MPI_COMBINER_CONTIGUOUS:
        outline_add(outline, &element->outline, 0, (uint64_t)numbers[0], extent);
        break;
    case MPI_COMBINER_VECTOR:
    case MPI_COMBINER_HVECTOR:
        add_runs(outline, &element->outline, extent, 0, numbers[0], numbers[1],
                 numbers[2] * (combiner == MPI_COMBINER_VECTOR ? extent : 1));
        break;
    case MPI_COMBINER_INDEXED:
    case MPI_COMBINER_INDEXED_BLOCK:
        add_list(outline, numbers, combiner == MPI_COMBINER_INDEXED_BLOCK, extent, element);
        break;
    case MPI_COMBINER_HINDEXED:
    case MPI_COMBINER_HINDEXED_BLOCK:
        add_list(outline, numbers, combiner == MPI_COMBINER_HINDEXED_BLOCK, 1, element);
        break;
    case MPI_COMBINER_SUBARRAY:
    case MPI_COMBINER_DARRAY:
        add_array(outline, contents, element);
        break;
    default:
        break;
    }
}

static void add_parts(struct flat *flat, const struct contents *contents)
{
    struct flat part = {0};
    for (MPI_Count i = 0; i < contents->type_count; i++) {
        if (!i || contents->types[i] != contents->types[i - 1]) {
            outline_free(&part.outline);
            part = flatten(contents->types[i]);
        }
        const uint64_t before = flat->outline.size;
        const MPI_Count *numbers = contents->numbers;
        if (contents->combiner == MPI_COMBINER_STRUCT)
            outline_add(&flat->outline, &part.outline, numbers[1 + numbers[0] + i],
                        (uint64_t)numbers[1 + i], part.extent);
        else
            add_derived(&flat->outline, contents, &part);
        if (flat->outline.size > before) {
            const bool is_alike = !before || flat->basic == part.basic;
            flat->basic = is_alike ? part.basic : 0;
            flat->basic_combiner = is_alike ? part.basic_combiner : 0;
            flat->basic_size = is_alike ? part.basic_size : 0;
        }
        if (!part.predefined)
            library.Type_free(&(MPI_Datatype){contents->types[i]});
    }
    outline_free(&part.outline);
}

struct flat flatten(MPI_Datatype type)
{
    struct contents contents = envelope_of(type);
    struct flat flat = {.predefined = is_predefined(&contents)};
    MPI_Count lower_bound;
    library.Type_size_x(type, &flat.size);
    library.Type_get_extent_x(type, &lower_bound, &flat.extent);
    if (flat.size <= 0)
        return flat;
    if (contents.type_count && !read_contents(type, &contents))
        flat.outline.failed = true;
    else if (flat.predefined)
        add_predefined(&flat, type, &contents);
    else
        add_parts(&flat, &contents);
    free(contents.numbers);
    free(contents.types);
    return flat;
}
