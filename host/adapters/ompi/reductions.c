#include "host/adapters/ompi/reductions.h"

struct reduction reductions[OPERATIONS][OMPI_DATATYPE_MAX_PREDEFINED];
struct atomic_type atomic_types[OMPI_DATATYPE_MAX_PREDEFINED];

/*
 * The other predefined types share their number with one of these, or are left to the library. So
 * is one whose size differs from Weir's, as in a build with wider Fortran types.
 */
static const struct {
    const ompi_predefined_datatype_t *theirs;
    uint8_t ours;
} types[] = {
    {&ompi_mpi_int8_t, WEIR_INT8},
    {&ompi_mpi_uint8_t, WEIR_UINT8},
    {&ompi_mpi_int16_t, WEIR_INT16},
    {&ompi_mpi_uint16_t, WEIR_UINT16},
    {&ompi_mpi_int32_t, WEIR_INT32},
    {&ompi_mpi_uint32_t, WEIR_UINT32},
    {&ompi_mpi_int64_t, WEIR_INT64},
    {&ompi_mpi_uint64_t, WEIR_UINT64},
    {&ompi_mpi_long, WEIR_INT64},
    {&ompi_mpi_unsigned_long, WEIR_UINT64},
    {&ompi_mpi_aint, WEIR_INT64},
    {&ompi_mpi_offset, WEIR_INT64},
    {&ompi_mpi_count, WEIR_INT64},
    {&ompi_mpi_c_bool, WEIR_UINT8},
    {&ompi_mpi_cxx_bool, WEIR_UINT8},
    {&ompi_mpi_float, WEIR_FLOAT},
    {&ompi_mpi_double, WEIR_DOUBLE},
    {&ompi_mpi_long_double, WEIR_LONG_DOUBLE},
    {&ompi_mpi_c_float_complex, WEIR_FLOAT_COMPLEX},
    {&ompi_mpi_c_double_complex, WEIR_DOUBLE_COMPLEX},
    {&ompi_mpi_c_long_double_complex, WEIR_LONG_DOUBLE_COMPLEX},
    {&ompi_mpi_cxx_cplex, WEIR_FLOAT_COMPLEX},
    {&ompi_mpi_cxx_dblcplex, WEIR_DOUBLE_COMPLEX},
    {&ompi_mpi_short_int, WEIR_INT16_PAIR},
    {&ompi_mpi_2int, WEIR_INT32_PAIR},
    {&ompi_mpi_long_int, WEIR_INT64_PAIR},
    {&ompi_mpi_float_int, WEIR_FLOAT_PAIR},
    {&ompi_mpi_double_int, WEIR_DOUBLE_PAIR},
    {&ompi_mpi_longdbl_int, WEIR_LONG_DOUBLE_PAIR},
    {&ompi_mpi_character, WEIR_UINT8},
    {&ompi_mpi_logical, WEIR_INT32},
    {&ompi_mpi_integer, WEIR_INT32},
    {&ompi_mpi_real, WEIR_FLOAT},
    {&ompi_mpi_dblprec, WEIR_DOUBLE},
    {&ompi_mpi_cplex, WEIR_FLOAT_COMPLEX},
    {&ompi_mpi_dblcplex, WEIR_DOUBLE_COMPLEX},
    {&ompi_mpi_complex8, WEIR_FLOAT_COMPLEX},
    {&ompi_mpi_complex16, WEIR_DOUBLE_COMPLEX},
    {&ompi_mpi_2integer, WEIR_INT32_PAIR},
    {&ompi_mpi_2real, WEIR_TWO_FLOATS},
    {&ompi_mpi_2dblprec, WEIR_TWO_DOUBLES},
};

static void add_atomic_type(const ompi_datatype_t *type, uint8_t ours)
{
    const size_t single = weir_atomic_element(WEIR_FETCH, ours);
    const bool fits = single ? single == type->super.size
                             : ours == WEIR_LONG_DOUBLE_PAIR ||
                                   (ptrdiff_t)weir_reduction_element(WEIR_MAX_LOCATION, ours) ==
                                       type->super.ub - type->super.lb;
    if (!fits || (unsigned)type->id >= OMPI_DATATYPE_MAX_PREDEFINED)
        return;
    uint32_t known = 1u << WEIR_FETCH | 1u << WEIR_REPLACE;
    if (!single)
        known |= 1u << WEIR_MIN_LOCATION | 1u << WEIR_MAX_LOCATION;
    for (size_t i = 0; i < OPERATIONS; i++)
        if (weir_atomic_element(operations[i].ours, ours))
            known |= 1u << operations[i].ours;
    atomic_types[type->id] = (struct atomic_type){ours, known};
}

void reductions_start(void)
{
    for (size_t i = 0; i < COUNT_OF(types); i++)
        add_atomic_type(&types[i].theirs->dt, types[i].ours);
    for (size_t operation = 0; operation < OPERATIONS; operation++) {
        for (size_t i = 0; i < COUNT_OF(types); i++) {
            const ompi_datatype_t *type = &types[i].theirs->dt;
            const size_t element =
                weir_reduction_element(operations[operation].ours, types[i].ours);
            const size_t pair_value =
                element == type->super.size ? 0 : type->super.size - sizeof(int);
            if (element && (ptrdiff_t)element == type->super.ub - type->super.lb &&
                (unsigned)type->id < OMPI_DATATYPE_MAX_PREDEFINED)
                reductions[operation][type->id] = (struct reduction){
                    operations[operation].ours, types[i].ours, (uint8_t)pair_value, true};
        }
    }
}
