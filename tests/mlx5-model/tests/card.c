#include "card.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

void join_xrc_domain(struct end *end, int file)
{
    struct ibv_xrcd_init_attr wishes = {.comp_mask =
                                            IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
                                        .fd = file,
                                        .oflags = O_CREAT};
    assert_non_null(end->xrc = ibv_open_xrcd(end->context, &wishes));
    end_share_receives(end);
}

static void be_sleeper(int xrc_file, uint8_t *buffer, int report)
{
    struct end own;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    end_open(&own, 2);
    own.buffer = buffer;
    assert_non_null(own.region = ibv_reg_mr(own.domain, buffer, BUFFER_BYTES, ALL_ACCESS));
    own.own.buffer = (uintptr_t)buffer;
    own.own.key = own.region->rkey;
    if (xrc_file >= 0) {
        join_xrc_domain(&own, xrc_file);
    } else {
        end_create(&own, IBV_QPT_RC);
        end_connect(&own, near.own);
    }
    post_receive(&own, 0, BUFFER_BYTES);
    assert_int_equal(write(report, &own.own, sizeof own.own), sizeof own.own);
    for (;;)
        pause();
}

struct sleeper sleeper_start(int xrc_file)
{
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    struct sleeper sleeper = {.buffer = mmap(NULL, BUFFER_BYTES, PROT_READ | PROT_WRITE,
                                             MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
    sleeper.pid = fork();
    assert_true(sleeper.pid >= 0);
    if (!sleeper.pid)
        be_sleeper(xrc_file, sleeper.buffer, ends[1]);
    close(ends[1]);
    assert_int_equal(read(ends[0], &sleeper.address, sizeof sleeper.address),
                     sizeof sleeper.address);
    close(ends[0]);
    return sleeper;
}

void sleeper_kill(struct sleeper *sleeper)
{
    kill(sleeper->pid, SIGKILL);
    assert_int_equal(waitpid(sleeper->pid, NULL, 0), sleeper->pid);
    munmap(sleeper->buffer, BUFFER_BYTES);
}

int main(void)
{
    if (getenv("TEST_ONLY"))
        cmocka_set_test_filter(getenv("TEST_ONLY"));
    int failed = run_setting_tests() + run_fabric_tests();
    return failed + run_xrc_tests() + run_direct_tests() + run_process_tests() != 0;
}
