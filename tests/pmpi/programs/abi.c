/* Compares what the layer declares of a library's binary interface with that library's mpi.h. */
#include <dlfcn.h>

#include "../../../host/adapters/pmpi/abi.h"
#include "common.h"

#define SAME(field, handle) CHECK(value_of(abi->field) == (mpi_handle)(handle))

static mpi_handle value_of(struct predefined handle)
{
    return handle.symbol ? (mpi_handle)dlsym(RTLD_DEFAULT, handle.symbol) : handle.number;
}

int main(void)
{
    const struct abi *abi = sizeof(MPI_Win) == sizeof(int) ? &MPICH_ABI : &OPEN_MPI_ABI;
    start(MPI_THREAD_SINGLE);
    SAME(byte, MPI_BYTE);
    SAME(bit_and, MPI_BAND);
    SAME(comm_self, MPI_COMM_SELF);
    SAME(datatype_null, MPI_DATATYPE_NULL);
    CHECK(((mpi_handle)MPI_DOUBLE & abi->named_mask) == abi->named_bits);
    CHECK(abi->proc_null == MPI_PROC_NULL && abi->combiner_named == MPI_COMBINER_NAMED);
    CHECK(abi->mode_nosucceed == MPI_MODE_NOSUCCEED && abi->status_ignore == MPI_STATUS_IGNORE);
    CHECK(abi->fence_modes ==
          (MPI_MODE_NOSTORE | MPI_MODE_NOPUT | MPI_MODE_NOPRECEDE | MPI_MODE_NOSUCCEED));
    CHECK(abi->error_other == MPI_ERR_OTHER && abi->error_range == MPI_ERR_RMA_RANGE);
    CHECK(abi->error_sync == MPI_ERR_RMA_SYNC && ABI_SUCCESS == MPI_SUCCESS);
    CHECK((int)ABI_THREAD_MULTIPLE == (int)MPI_THREAD_MULTIPLE);
    CHECK(ABI_LONGEST_VERSION >= MPI_MAX_LIBRARY_VERSION_STRING);
    CHECK(sizeof(mpi_aint) == sizeof(MPI_Aint) && sizeof(mpi_count) == sizeof(MPI_Count));
    MPI_Barrier(WORLD);
    return finish();
}
