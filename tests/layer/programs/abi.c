/* The layer's constants against this library's mpi.h. */
#include "../../../host/adapters/layer/constants.h"
#include "common.h"

#if defined(MPI_ABI_VERSION)
#define OF_THIS_ABI(mpich, open_mpi, standard) standard
#elif defined(OPEN_MPI)
#define OF_THIS_ABI(mpich, open_mpi, standard) open_mpi
#else
#define OF_THIS_ABI(mpich, open_mpi, standard) mpich
#endif

#define SAME_NUMBER(name, ...) CHECK((intptr_t)(name) == OF_THIS_ABI(__VA_ARGS__));
#define SAME_HANDLE(name, mpich, open_mpi, standard)                                               \
    CHECK((uintptr_t)(name) == (uintptr_t)OF_THIS_ABI((int)(mpich), &(open_mpi), standard));

int main(void)
{
    start(MPI_THREAD_SINGLE);
    ABI_NUMBERS(SAME_NUMBER)
    ABI_POINTERS(SAME_NUMBER)
    ABI_HANDLES(SAME_HANDLE)
    CHECK(sizeof(MPI_Status) == OF_THIS_ABI(20, 24, 32) && sizeof(MPI_Count) == 8);
#if MPI_VERSION >= 5
    CHECK((intptr_t)MPI_BUFFER_AUTOMATIC == OF_THIS_ABI(-2, -2, 2));
    CHECK(MPI_COMBINER_VALUE_INDEX == OF_THIS_ABI(20, -1, 117));
#endif
    MPI_Barrier(WORLD);
    return finish();
}
