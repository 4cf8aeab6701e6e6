/* test-verbs-behaviour [GID_INDEX [DEVICE DEVICE]]: without devices, on the model's hosts 1 and 2.
 */
#include "behaviour.h"
#include "ends.h"

int main(int argument_count, char **arguments)
{
    if (argument_count > 1)
        gid_index = (int)strtol(arguments[1], NULL, 10);
    if (argument_count > 3)
        memcpy(device_names, arguments + 2, sizeof device_names);
    if (getenv("TEST_ONLY"))
        cmocka_set_test_filter(getenv("TEST_ONLY"));
    return run_transfer_tests() + run_error_tests() != 0;
}
