#include "tests/transport/suite.h"

int main(int argc, char **argv)
{
    const struct scenario *const lists[] = {message_scenarios,  operation_scenarios,
                                            progress_scenarios, slot_scenarios,
                                            ending_scenarios,   mix_scenarios};
    return run_scenarios(argc, argv, lists, COUNT_OF(lists));
}
