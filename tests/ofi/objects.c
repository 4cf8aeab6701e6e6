/* The life of libfabric's objects, and calls made wrongly. */
#include "rig.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void objects_in_use_do_not_close(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){.counters = true});
    REFUSED(fi_close(&rig.fabric->fid), FI_EBUSY);
    REFUSED(fi_close(&rig.domain->fid), FI_EBUSY);
    REFUSED(fi_close(&rig.vector->fid), FI_EBUSY);
    REFUSED(fi_close(&rig.sender.sends->fid), FI_EBUSY);
    REFUSED(fi_close(&rig.sender.sent->fid), FI_EBUSY);
    rig_close(&rig);
}

static void an_endpoint_is_set_up_in_order(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){0});
    struct fid_ep *endpoint;
    OK(fi_endpoint(rig.domain, rig.info, &endpoint, NULL));
    REFUSED(fi_enable(endpoint), FI_ENOAV);
    OK(fi_ep_bind(endpoint, &rig.vector->fid, 0));
    REFUSED(fi_ep_bind(endpoint, &rig.vector->fid, 0), FI_EINVAL);
    REFUSED(fi_enable(endpoint), FI_ENOCQ);
    REFUSED(fi_tinject(endpoint, NULL, 0, RECEIVER, 0), FI_EOPBADSTATE);
    REFUSED(fi_trecv(endpoint, NULL, 0, NULL, SENDER, 0, 0, NULL), FI_EOPBADSTATE);
    REFUSED(fi_ep_bind(rig.sender.endpoint, &rig.sender.sends->fid, FI_RECV), FI_EOPBADSTATE);
    REFUSED(fi_shutdown(endpoint, 0), FI_ENOSYS);
    size_t size = 0;
    REFUSED(fi_getname(&endpoint->fid, NULL, &size), FI_ETOOSMALL);
    assert_int_equal(size, ADDRESS_SIZE);
    OK(fi_close(&endpoint->fid));
    rig_close(&rig);
}

static void bad_operations_are_refused(void **state)
{
    (void)state;
    static char big[LARGE];
    struct rig rig = rig_open((struct shape){0});
    struct fid_ep *endpoint = rig.sender.endpoint;
    struct iovec two[] = {{big, 1}, {big, 1}};
    REFUSED(fi_tinject(endpoint, big, rig.info->tx_attr->inject_size + 1, RECEIVER, 0),
            FI_EMSGSIZE);
    REFUSED(fi_tsend(endpoint, big, 1, NULL, 2, 0, NULL), FI_EINVAL);
    REFUSED(fi_tsend(endpoint, big, 1, NULL, FI_ADDR_UNSPEC, 0, NULL), FI_EINVAL);
    REFUSED(fi_trecv(endpoint, big, 1, NULL, 2, 0, 0, NULL), FI_EINVAL);
    REFUSED(fi_tsendv(endpoint, two, NULL, 2, RECEIVER, 0, NULL), FI_EINVAL);
    REFUSED(fi_recvv(endpoint, two, NULL, 2, RECEIVER, NULL), FI_EINVAL);
    REFUSED(send_tagged(&rig.sender, NO_PIECE, 0, FI_FENCE, NULL), FI_EBADFLAGS);
    REFUSED(post_tagged(&rig.receiver, NO_PIECE, 0, FI_DISCARD, NULL), FI_EBADFLAGS);
    REFUSED(post_tagged(&rig.receiver, NO_PIECE, 0, FI_PEEK | FI_CLAIM, NULL), FI_EINVAL);
    rig_expect_nothing(&rig, rig.sender.sends);
    rig_close(&rig);
}

static void check_vector(enum fi_av_type type)
{
    struct rig rig = rig_open((struct shape){.vector_type = type});
    char addresses[2][ADDRESS_SIZE] = {{0}}, own[ADDRESS_SIZE], text[10];
    size_t size = sizeof own;
    OK(fi_av_lookup(rig.vector, RECEIVER, addresses[1], &size));
    OK(fi_getname(&rig.receiver.endpoint->fid, own, &size));
    assert_memory_equal(addresses[1], own, size);
    size = sizeof text;
    assert_string_equal(strtok((char *)fi_av_straddr(rig.vector, own, text, &size), ":"), "weir");
    assert_true(size > 2 * ADDRESS_SIZE);

    fi_addr_t indices[2] = {RECEIVER};
    OK(fi_av_remove(rig.vector, indices, 1, 0));
    REFUSED(fi_av_remove(rig.vector, indices, 1, 0), FI_EINVAL);
    REFUSED(fi_av_lookup(rig.vector, RECEIVER, own, &size), FI_EINVAL);
    REFUSED(send_tagged(&rig.sender, NO_PIECE, 0, 0, NULL), FI_EINVAL);

    /* The first address is none of Weir's. The second takes the freed place. */
    int errors[2];
    assert_int_equal(fi_av_insert(rig.vector, addresses, 2, indices, FI_SYNC_ERR, errors), 1);
    assert_true(indices[0] == FI_ADDR_NOTAVAIL && errors[0] > 0);
    assert_true(indices[1] == RECEIVER && errors[1] == 0);
    OK(send_tagged(&rig.sender, NO_PIECE, 0, 0, NULL));
    OK(post_tagged(&rig.receiver, NO_PIECE, 0, 0, own));
    rig_expect(&rig, rig.receiver.receives, own, 0);
    rig_close(&rig);
}

static void vectors_insert_look_up_and_remove(void **state)
{
    (void)state;
    check_vector(FI_AV_TABLE);
    check_vector(FI_AV_MAP);
}

static void a_bad_setting_is_named_on_stderr(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){0});
    struct fid_ep *endpoint;
    char text[1024] = "";
    int ends[2], saved = dup(STDERR_FILENO);
    OK(pipe(ends));
    setenv("FI_WEIR_POSTED", "plenty", 1);
    dup2(ends[1], STDERR_FILENO);
    int result = fi_endpoint(rig.domain, rig.info, &endpoint, NULL);
    dup2(saved, STDERR_FILENO);
    unsetenv("FI_WEIR_POSTED");
    close(ends[1]);
    REFUSED(result, FI_EINVAL);
    assert_true(read(ends[0], text, sizeof text - 1) > 0);
    assert_true(strstr(text, "weir: error") && strstr(text, "POSTED") && strstr(text, "plenty"));
    close(ends[0]);
    close(saved);
    rig_close(&rig);
}

static void event_queues_carry_the_callers_events(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){0});
    struct fid_eq *queue;
    struct fi_eq_entry sent = {.data = 7}, got;
    uint32_t type;
    OK(fi_eq_open(rig.fabric, &(struct fi_eq_attr){.flags = FI_WRITE}, &queue, NULL));
    REFUSED(fi_eq_sread(queue, &type, &got, sizeof got, 1, 0), FI_EAGAIN);
    assert_int_equal(fi_eq_write(queue, FI_NOTIFY, &sent, sizeof sent, 0), sizeof sent);
    REFUSED(fi_eq_read(queue, &type, &got, 1, 0), FI_ETOOSMALL);
    assert_int_equal(fi_eq_read(queue, &type, &got, sizeof got, FI_PEEK), sizeof got);
    assert_int_equal(fi_eq_read(queue, &type, &got, sizeof got, 0), sizeof got);
    assert_true(type == FI_NOTIFY && got.data == 7);
    REFUSED(fi_eq_read(queue, &type, &got, sizeof got, 0), FI_EAGAIN);
    OK(fi_close(&queue->fid));
    rig_close(&rig);
}

static void a_local_region_may_describe_a_buffer(void **state)
{
    (void)state;
    struct rig rig = rig_open((struct shape){0});
    struct fid_mr *region;
    int value = 0;
    OK(fi_mr_reg(rig.domain, &value, sizeof value, FI_SEND, 0, 5, 0, &region, NULL));
    OK(fi_tsend(rig.sender.endpoint, &value, sizeof value, fi_mr_desc(region), RECEIVER, 0, &rig));
    rig_expect(&rig, rig.sender.sends, &rig, 0);
    OK(fi_close(&region->fid));
    rig_close(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(objects_in_use_do_not_close),
        cmocka_unit_test(an_endpoint_is_set_up_in_order),
        cmocka_unit_test(bad_operations_are_refused),
        cmocka_unit_test(vectors_insert_look_up_and_remove),
        cmocka_unit_test(a_bad_setting_is_named_on_stderr),
        cmocka_unit_test(event_queues_carry_the_callers_events),
        cmocka_unit_test(a_local_region_may_describe_a_buffer),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
