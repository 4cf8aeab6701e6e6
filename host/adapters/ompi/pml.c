#include "host/adapters/ompi/pml.h"

struct pml pml;
