/* What the transport suite cannot see: the card's counts, its faults, and the wire. */
#include <stdio.h>
#include <string.h>

#include "tests/rdma/rig.h"

int main(int argc, char **argv)
{
    if (argc < 2 || mlx5_model_count("violations") < 0) {
        fprintf(stderr, "usage: with-mlx5-model %s verbs|mlx5|patience [GLOB]\n", argv[0]);
        return 2;
    }
    if (argc > 2)
        cmocka_set_test_filter(argv[2]);
    test_seed();
    rig_config = RDMA_CONFIG_DEFAULT;
    rig_config.retry_timeout = 1;
    rig_config.kind = strcmp(argv[1], "mlx5") == 0 ? RDMA_MLX5 : RDMA_VERBS;
    if (strcmp(argv[1], "patience") == 0)
        return run_patience_tests() != 0;
    int failed = run_opening_tests() + run_handshake_tests() + run_credit_tests() +
                 run_fault_tests() + run_fabric_tests();
    if (rig_config.kind == RDMA_MLX5)
        failed += run_xrc_tests() + run_entry_tests();
    return failed != 0;
}
