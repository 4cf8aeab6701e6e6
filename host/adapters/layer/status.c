#include "host/adapters/layer/status.h"

bool status_is_opaque;

static bool reads_back(size_t length, bool cancelled)
{
    MPI_Status status = {0};
    MPI_Count elements = -1;
    int flag = !cancelled;
    status_set(&status, 0, 0, length, cancelled);
    library.Get_elements_x(&status, MPI_BYTE, &elements);
    library.Test_cancelled(&status, &flag);
    return (size_t)elements == length && !flag == !cancelled;
}

void status_calibrate(void)
{
    status_is_opaque = !reads_back(UINT64_C(0x5a87654320), false) || !reads_back(0, true);
}

ASIDE void status_set_by_library(MPI_Status *status, size_t length, bool cancelled)
{
    library.Status_set_elements_x(status, MPI_BYTE, (MPI_Count)length);
    library.Status_set_cancelled(status, cancelled);
}
