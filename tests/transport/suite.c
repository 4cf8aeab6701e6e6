#include "tests/transport/suite.h"

#include <string.h>

int main(int argc, char **argv)
{
    /* Only the RDMA transports have slots, and only shared memory has the other capabilities. */
    const char *side = argv[argc - 1];
    const bool has_slots = strncmp(side, "verbs", 5) == 0 || strncmp(side, "mlx5", 4) == 0;
    const bool is_shm = strncmp(side, "shm", 3) == 0;
    const struct scenario *const lists[] = {
        message_scenarios, operation_scenarios, progress_scenarios,
        ending_scenarios,  mix_scenarios,       is_shm ? capability_scenarios : slot_scenarios};
    return run_scenarios(argc, argv, lists, COUNT_OF(lists) - !(has_slots || is_shm));
}
