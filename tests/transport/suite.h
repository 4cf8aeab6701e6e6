/* The parts of the suite that every transport must pass. */
#ifndef WEIR_TESTS_TRANSPORT_SUITE_H
#define WEIR_TESTS_TRANSPORT_SUITE_H

#include "tests/transport/sides.h"

extern const struct scenario message_scenarios[], operation_scenarios[], progress_scenarios[],
    slot_scenarios[], ending_scenarios[], mix_scenarios[], capability_scenarios[];

#endif
