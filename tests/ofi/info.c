/* What fi_getinfo() offers and refuses. */
#include "rig.h"

#include <dirent.h>
#include <string.h>

static int ask(struct fi_info *hints, struct fi_info **info)
{
    int result = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, info);
    fi_freeinfo(hints);
    return result;
}

static int entries_in(const char *path)
{
    int count = 0;
    DIR *folder = opendir(path);
    assert_non_null(folder);
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void it_offers_what_mpi_needs_and_starts_nothing(void **state)
{
    (void)state;
    struct fi_info *info, *hints = rig_hints();
    int threads = entries_in("/proc/self/task"), files = entries_in("/proc/self/fd");
    hints->caps |= FI_DIRECTED_RECV | FI_LOCAL_COMM | FI_REMOTE_COMM;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = FI_THREAD_COMPLETION;
    hints->domain_attr->av_type = FI_AV_MAP;
    hints->domain_attr->cq_data_size = 8;
    uint64_t wanted = hints->caps;
    OK(ask(hints, &info));
    assert_null(info->next);
    assert_int_equal(info->caps, wanted | FI_SEND | FI_RECV);
    assert_int_equal(info->mode | info->domain_attr->mr_mode, 0);
    assert_int_equal(info->domain_attr->threading, FI_THREAD_COMPLETION);
    assert_int_equal(info->domain_attr->av_type, FI_AV_MAP);
    assert_true(info->ep_attr->max_msg_size > UINT32_MAX && info->ep_attr->mem_tag_format >> 63);
    assert_int_equal(entries_in("/proc/self/task"), threads);
    assert_int_equal(entries_in("/proc/self/fd"), files);
    fi_freeinfo(info);
}

static void primary_capabilities_come_only_on_request(void **state)
{
    (void)state;
    struct fi_info *info, *hints = rig_hints();
    hints->caps = FI_TAGGED | FI_SEND;
    OK(ask(hints, &info));
    assert_int_equal(info->caps & (FI_MSG | FI_RECV | FI_DIRECTED_RECV | FI_SOURCE), 0);
    fi_freeinfo(info);
}

#define ASSERT_NO_OFFER(change)                                                                    \
    do {                                                                                           \
        struct fi_info *info, *hints = rig_hints();                                                \
        (void)(hints->change);                                                                     \
        REFUSED(ask(hints, &info), FI_ENODATA);                                                    \
    } while (0)

static void it_refuses_what_it_cannot_do(void **state)
{
    (void)state;
    ASSERT_NO_OFFER(caps |= FI_HMEM);
    ASSERT_NO_OFFER(caps |= FI_RMA); /* without its rules for regions */
    ASSERT_NO_OFFER(caps |= FI_COLLECTIVE);
    ASSERT_NO_OFFER(addr_format = FI_SOCKADDR_IN);
    ASSERT_NO_OFFER(ep_attr->type = FI_EP_MSG);
    ASSERT_NO_OFFER(tx_attr->iov_limit = 2);
    ASSERT_NO_OFFER(tx_attr->inject_size = LARGE);
    ASSERT_NO_OFFER(rx_attr->comp_order = FI_ORDER_STRICT);
    ASSERT_NO_OFFER(domain_attr->cq_data_size = 9);
    ASSERT_NO_OFFER(domain_attr->data_progress = FI_PROGRESS_AUTO);
}

static void a_local_port_is_ignored_and_a_host_is_not_looked_up(void **state)
{
    (void)state;
    struct fi_info *info, *hints = rig_hints();
    REFUSED(fi_getinfo(API_VERSION, "127.0.0.1", "9228", 0, hints, &info), FI_ENODATA);
    OK(fi_getinfo(API_VERSION, NULL, "9228", FI_SOURCE, hints, &info));
    fi_freeinfo(info);
    fi_freeinfo(hints);
}

static void it_ranks_last_and_is_never_layered_on(void **state)
{
    (void)state;
    struct fi_info *list;
    OK(ask(NULL, &list));
    const struct fi_info *info = list;
    for (; info->next; info = info->next)
        assert_null(strstr(info->fabric_attr->prov_name, "weir"));
    assert_string_equal(info->fabric_attr->prov_name, "weir");
    fi_freeinfo(list);
}

static void settings_are_listed_as_parameters(void **state)
{
    (void)state;
    struct fi_param *parameters;
    int count, found = 0;
    OK(fi_getparams(&parameters, &count));
    for (int i = 0; i < count; i++)
        found += strcmp(parameters[i].name, "FI_WEIR_POSTED") == 0 &&
                 strstr(parameters[i].help_string, "default: 1024");
    assert_int_equal(found, 1);
    fi_freeparams(parameters);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_are_listed_as_parameters),
        cmocka_unit_test(it_offers_what_mpi_needs_and_starts_nothing),
        cmocka_unit_test(primary_capabilities_come_only_on_request),
        cmocka_unit_test(it_refuses_what_it_cannot_do),
        cmocka_unit_test(a_local_port_is_ignored_and_a_host_is_not_looked_up),
        cmocka_unit_test(it_ranks_last_and_is_never_layered_on),
    };
    rig_install();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
