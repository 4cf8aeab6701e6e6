/* fi_getinfo(): what the provider offers, narrowed to a caller's hints. It starts nothing. */
#include "endpoint.h"

#include <string.h>

/* A caller gets the primary capabilities that it names, and the secondary ones regardless. */
#define KINDS (FI_MSG | FI_TAGGED)
#define DIRECTIONS (FI_SEND | FI_RECV)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define RECEIVE_ONLY (FI_RECV | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE)
#define SECONDARY (REACH | FI_MULTI_RECV)
#define CAPABILITIES (KINDS | DIRECTIONS | REACH | RECEIVE_ONLY)

#define ORDER FI_ORDER_SAS
#define EVERY_TAG_BIT UINT64_C(0xaaaaaaaaaaaaaaaa)

/* The flag with which a utility provider, such as rxm, looks for one to layer on. */
#define FROM_UTILITY_PROVIDER (UINT64_C(1) << 59)

/* Weir's queues grow on demand. Callers size their own arrays by these, so they stay modest. */
enum { NOMINAL_DEPTH = 16384, NOMINAL_OBJECTS = 1024 };

static bool within(uint64_t wanted, uint64_t offered)
{
    return (wanted & ~offered) == 0;
}

static bool names_us(const char *name)
{
    return !name || strcmp(name, PROVIDER_NAME) == 0;
}

static bool send_side_fits(const struct fi_tx_attr *wanted)
{
    return !wanted || (within(wanted->caps, CAPABILITIES) && within(wanted->op_flags, SEND_FLAGS) &&
                       within(wanted->msg_order, ORDER) && wanted->comp_order == 0 &&
                       wanted->inject_size <= WEIR_INJECT_SIZE && wanted->iov_limit <= 1 &&
                       wanted->rma_iov_limit == 0);
}

static bool receive_side_fits(const struct fi_rx_attr *wanted)
{
    return !wanted ||
           (within(wanted->caps, CAPABILITIES) && within(wanted->op_flags, RECEIVE_FLAGS) &&
            within(wanted->msg_order, ORDER) && wanted->comp_order == 0 && wanted->iov_limit <= 1);
}

static bool endpoint_fits(const struct fi_ep_attr *wanted)
{
    return !wanted ||
           ((wanted->type == FI_EP_UNSPEC || wanted->type == FI_EP_RDM) &&
            wanted->protocol == FI_PROTO_UNSPEC && wanted->max_msg_size <= INT64_MAX &&
            wanted->tx_ctx_cnt <= 1 && wanted->rx_ctx_cnt <= 1 && wanted->auth_key_size == 0);
}

static bool domain_fits(const struct fi_domain_attr *wanted)
{
    return !wanted || (names_us(wanted->name) && wanted->data_progress != FI_PROGRESS_AUTO &&
                       wanted->av_type <= FI_AV_TABLE && wanted->cq_data_size <= sizeof(uint64_t) &&
                       wanted->max_ep_tx_ctx <= 1 && wanted->max_ep_rx_ctx <= 1 &&
                       wanted->max_ep_stx_ctx == 0 && wanted->max_ep_srx_ctx == 0 &&
                       within(wanted->caps, REACH) && wanted->auth_key_size == 0);
}

static bool fits(const struct fi_info *hints)
{
    return within(hints->caps, CAPABILITIES) && hints->addr_format == FI_FORMAT_UNSPEC &&
           !hints->src_addr && send_side_fits(hints->tx_attr) &&
           receive_side_fits(hints->rx_attr) && endpoint_fits(hints->ep_attr) &&
           domain_fits(hints->domain_attr) &&
           (!hints->fabric_attr || names_us(hints->fabric_attr->name));
}

static uint64_t granted(uint64_t wanted)
{
    if (wanted == 0)
        return CAPABILITIES;
    if (!(wanted & KINDS))
        wanted |= KINDS;
    if (!(wanted & DIRECTIONS))
        wanted |= DIRECTIONS;
    return wanted | SECONDARY;
}

static void describe(struct fi_info *info, uint64_t capabilities)
{
    info->caps = capabilities;
    *info->tx_attr = (struct fi_tx_attr){.caps = capabilities & ~(RECEIVE_ONLY | REACH),
                                         .msg_order = ORDER,
                                         .inject_size = WEIR_INJECT_SIZE,
                                         .size = NOMINAL_DEPTH,
                                         .iov_limit = 1};
    *info->rx_attr = (struct fi_rx_attr){.caps = capabilities & ~(FI_SEND | REACH),
                                         .msg_order = ORDER,
                                         .size = NOMINAL_DEPTH,
                                         .iov_limit = 1};
    *info->ep_attr = (struct fi_ep_attr){.type = FI_EP_RDM,
                                         .protocol_version = 1,
                                         .max_msg_size = INT64_MAX,
                                         .mem_tag_format = EVERY_TAG_BIT,
                                         .tx_ctx_cnt = 1,
                                         .rx_ctx_cnt = 1};
    *info->domain_attr = (struct fi_domain_attr){.name = strdup(PROVIDER_NAME),
                                                 .threading = FI_THREAD_SAFE,
                                                 .control_progress = FI_PROGRESS_AUTO,
                                                 .data_progress = FI_PROGRESS_MANUAL,
                                                 .resource_mgmt = FI_RM_ENABLED,
                                                 .av_type = FI_AV_TABLE,
                                                 .mr_key_size = sizeof(uint64_t),
                                                 .cq_data_size = sizeof(uint64_t),
                                                 .cq_cnt = NOMINAL_OBJECTS,
                                                 .ep_cnt = NOMINAL_OBJECTS,
                                                 .tx_ctx_cnt = NOMINAL_OBJECTS,
                                                 .rx_ctx_cnt = NOMINAL_OBJECTS,
                                                 .max_ep_tx_ctx = 1,
                                                 .max_ep_rx_ctx = 1,
                                                 .cntr_cnt = NOMINAL_OBJECTS,
                                                 .mr_iov_limit = 1,
                                                 .caps = REACH,
                                                 .max_err_data = REASON_SIZE,
                                                 .mr_cnt = INT32_MAX};
    info->fabric_attr->name = strdup(PROVIDER_NAME);
}

static void echo_domain(struct fi_domain_attr *domain, const struct fi_domain_attr *wanted)
{
    if (wanted->threading != FI_THREAD_UNSPEC)
        domain->threading = wanted->threading;
    if (wanted->control_progress != FI_PROGRESS_UNSPEC)
        domain->control_progress = wanted->control_progress;
    if (wanted->av_type != FI_AV_UNSPEC)
        domain->av_type = wanted->av_type;
}

/* Where Weir serves any choice, the caller gets its own back. */
static void echo(struct fi_info *info, const struct fi_info *hints)
{
    if (hints->tx_attr) {
        info->tx_attr->op_flags = hints->tx_attr->op_flags;
        info->tx_attr->size = larger(info->tx_attr->size, hints->tx_attr->size);
    }
    if (hints->rx_attr) {
        info->rx_attr->op_flags = hints->rx_attr->op_flags;
        info->rx_attr->size = larger(info->rx_attr->size, hints->rx_attr->size);
    }
    if (hints->ep_attr && hints->ep_attr->mem_tag_format)
        info->ep_attr->mem_tag_format = hints->ep_attr->mem_tag_format;
    if (hints->domain_attr)
        echo_domain(info->domain_attr, hints->domain_attr);
}

int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
             const struct fi_info *hints, struct fi_info **result)
{
    /* Weir's addresses are exchanged, never looked up by host name. */
    if (version < FI_VERSION(1, 5) || node || service || (flags & FROM_UTILITY_PROVIDER) ||
        (hints && !fits(hints)))
        return -FI_ENODATA;
    struct fi_info *info = fi_allocinfo();
    if (!info)
        return -FI_ENOMEM;
    describe(info, granted(hints ? hints->caps : 0));
    if (!info->domain_attr->name || !info->fabric_attr->name) {
        fi_freeinfo(info);
        return -FI_ENOMEM;
    }
    if (hints)
        echo(info, hints);
    *result = info;
    return 0;
}
