#include "tests/transport/suite.h"

#include <string.h>

int main(int argc, char **argv)
{
    const struct scenario *const lists[] = {message_scenarios,  operation_scenarios,
                                            progress_scenarios, ending_scenarios,
                                            mix_scenarios,      slot_scenarios};
    /* Only the RDMA transports have slots, and their scenarios come last. */
    const char *side = argv[argc - 1];
    const bool has_slots = strncmp(side, "verbs", 5) == 0 || strncmp(side, "mlx5", 4) == 0;
    return run_scenarios(argc, argv, lists, COUNT_OF(lists) - !has_slots);
}
