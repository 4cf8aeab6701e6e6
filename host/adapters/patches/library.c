#include "library.h"

struct open_mpi mpi;
