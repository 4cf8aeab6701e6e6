#include "tests/transport/suite.h"

#include <string.h>

int main(int argc, char **argv)
{
    /* Shared memory has no slots, and nothing else has its capabilities. */
    const char *side = argv[argc - 1];
    const bool is_shm = strncmp(side, "shm", 3) == 0;
    const struct scenario *const lists[] = {
        message_scenarios, operation_scenarios, progress_scenarios,
        ending_scenarios,  mix_scenarios,       is_shm ? capability_scenarios : slot_scenarios};
    return run_scenarios(argc, argv, lists, COUNT_OF(lists));
}
