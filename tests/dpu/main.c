#include <stdio.h>
#include <string.h>

#include "tests/dpu/daemon.h"

int main(int count, char **words)
{
    if (count < 3) {
        fputs("usage: test-dpu WEIR_DPU clients|life [GLOB]\n", stderr);
        return 2;
    }
    daemon_program = words[1];
    if (count > 3)
        cmocka_set_test_filter(words[3]);
    return strcmp(words[2], "life") == 0 ? run_life_tests() : run_client_tests();
}
