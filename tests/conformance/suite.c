/* The conformance suite. WEIR_* settings choose the placement and the transport under test. */
#include "tests/conformance/suite.h"

int main(int count, char **arguments)
{
    static const struct scenario *const lists[] = {
        transfer_scenarios, probe_scenarios,    argument_scenarios,  queue_scenarios,
        buffer_scenarios,   progress_scenarios, ending_scenarios,    order_scenarios,
        closing_scenarios,  burst_scenarios,    described_scenarios, NULL,
    };
    return run_scenarios(lists, count, arguments);
}
