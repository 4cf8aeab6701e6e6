/* The tests of what soft-RoCE does not have. */
#ifndef MLX5_MODEL_TESTS_CARD_H
#define MLX5_MODEL_TESTS_CARD_H

#include "ends.h"
#include "tests/mlx5-model/counts.h"

int run_direct_tests(void);
int run_fabric_tests(void);
int run_process_tests(void);
int run_setting_tests(void);
int run_xrc_tests(void);

/* Opens the XRC domain of a file, or a private one for -1, and a shared queue in it. */
void join_xrc_domain(struct end *end, int file);

/* A process with an end of its own, on host 2. It connects, posts one receive, and sleeps. */
struct sleeper {
    pid_t pid;
    struct address address;
    uint8_t *buffer; /* shared with the test */
};
/* With `xrc_file`, the sleeper has only a shared queue; else an RC pair connected to `near`. */
struct sleeper sleeper_start(int xrc_file);
void sleeper_kill(struct sleeper *sleeper);

#endif
