/* fi_getinfo(): what the provider offers, narrowed to a caller's hints. It starts nothing. */
#include "endpoint_state.h"

#include <string.h>
#include <weir_rma.h>

/* A caller gets the primary capabilities that it names, and the secondary ones regardless. */
#define MESSAGES (FI_MSG | FI_TAGGED)
#define MESSAGE_DIRECTIONS (FI_SEND | FI_RECV)
#define ACCESSES (FI_RMA | FI_ATOMIC)
#define ACCESS_DIRECTIONS (FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define REACH (FI_LOCAL_COMM | FI_REMOTE_COMM)
#define SEND_ONLY (FI_SEND | FI_READ | FI_WRITE)
#define RECEIVE_ONLY                                                                               \
    (FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE | FI_DIRECTED_RECV | FI_MULTI_RECV | FI_SOURCE)
#define CAPABILITIES (MESSAGES | ACCESSES | REACH | SEND_ONLY | RECEIVE_ONLY)

/* Weir chooses a region's key, and the region belongs to one endpoint. */
#define REGION_MODE (FI_MR_PROV_KEY | FI_MR_ALLOCATED | FI_MR_ENDPOINT)

/* Messages keep their order, and so do accesses, but neither waits for the other. */
#define ORDER                                                                                      \
    (FI_ORDER_SAS | FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_WAR | FI_ORDER_WAW | FI_ORDER_RMA_RAR | \
     FI_ORDER_RMA_RAW | FI_ORDER_RMA_WAR | FI_ORDER_RMA_WAW | FI_ORDER_ATOMIC_RAR |                \
     FI_ORDER_ATOMIC_RAW | FI_ORDER_ATOMIC_WAR | FI_ORDER_ATOMIC_WAW)
#define EVERY_TAG_BIT UINT64_C(0xaaaaaaaaaaaaaaaa)

/* The flag with which a utility provider, such as rxm, looks for one to layer on. */
#define FROM_UTILITY_PROVIDER (UINT64_C(1) << 59)

/* Weir's queues grow on demand. Callers size their own arrays by these, so they stay modest. */
enum { NOMINAL_DEPTH = 16384, NOMINAL_OBJECTS = 1024 };

static bool within(uint64_t wanted, uint64_t served)
{
    return (wanted & ~served) == 0;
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
                       wanted->rma_iov_limit <= 1);
}

static bool receive_side_fits(const struct fi_rx_attr *wanted)
{
    return !wanted ||
           (within(wanted->caps, CAPABILITIES) && within(wanted->op_flags, RECEIVE_FLAGS) &&
            within(wanted->msg_order, ORDER) && wanted->comp_order == 0 && wanted->iov_limit <= 1);
}

static bool endpoint_fits(const struct fi_ep_attr *wanted)
{
    return !wanted || ((wanted->type == FI_EP_UNSPEC || wanted->type == FI_EP_RDM) &&
                       wanted->protocol == FI_PROTO_UNSPEC && wanted->max_msg_size <= INT64_MAX &&
                       wanted->max_order_raw_size <= WEIR_ATOMIC_SIZE &&
                       wanted->max_order_war_size <= WEIR_ATOMIC_SIZE &&
                       wanted->max_order_waw_size <= WEIR_ATOMIC_SIZE && wanted->tx_ctx_cnt <= 1 &&
                       wanted->rx_ctx_cnt <= 1 && wanted->auth_key_size == 0);
}

static bool domain_fits(const struct fi_domain_attr *wanted)
{
    return !wanted || (names_us(wanted->name) && wanted->data_progress != FI_PROGRESS_AUTO &&
                       wanted->av_type <= FI_AV_TABLE && wanted->cq_data_size <= sizeof(uint64_t) &&
                       wanted->max_ep_tx_ctx <= 1 && wanted->max_ep_rx_ctx <= 1 &&
                       wanted->max_ep_stx_ctx == 0 && wanted->max_ep_srx_ctx == 0 &&
                       within(wanted->caps, REACH) && wanted->auth_key_size == 0);
}

/* The rules for regions that the caller can follow. */
static int region_mode(const struct fi_info *hints)
{
    int accepted = hints && hints->domain_attr ? hints->domain_attr->mr_mode : ~0;
    return accepted & (REGION_MODE | FI_MR_VIRT_ADDR);
}

static uint64_t offered(const struct fi_info *hints)
{
    bool has_regions = within(REGION_MODE, (uint64_t)region_mode(hints));
    return has_regions ? CAPABILITIES : CAPABILITIES & ~(ACCESSES | ACCESS_DIRECTIONS);
}

static bool fits(const struct fi_info *hints)
{
    return within(hints->caps, offered(hints)) && hints->addr_format == FI_FORMAT_UNSPEC &&
           !hints->src_addr && send_side_fits(hints->tx_attr) &&
           receive_side_fits(hints->rx_attr) && endpoint_fits(hints->ep_attr) &&
           domain_fits(hints->domain_attr) &&
           (!hints->fabric_attr || names_us(hints->fabric_attr->name));
}

static uint64_t granted(const struct fi_info *hints)
{
    uint64_t wanted = hints ? hints->caps : 0;
    if (wanted == 0)
        return offered(hints);
    if (!(wanted & (MESSAGES | ACCESSES)))
        wanted |= MESSAGES;
    if ((wanted & MESSAGES) && !(wanted & MESSAGE_DIRECTIONS))
        wanted |= MESSAGE_DIRECTIONS;
    if ((wanted & ACCESSES) && !(wanted & ACCESS_DIRECTIONS))
        wanted |= ACCESS_DIRECTIONS;
    return wanted | REACH | (wanted & FI_MSG ? FI_MULTI_RECV : 0);
}

static void describe(struct fi_info *info, uint64_t capabilities)
{
    info->caps = capabilities;
    *info->tx_attr = (struct fi_tx_attr){.caps = capabilities & ~(RECEIVE_ONLY | REACH),
                                         .msg_order = ORDER,
                                         .inject_size = WEIR_INJECT_SIZE,
                                         .size = NOMINAL_DEPTH,
                                         .iov_limit = 1,
                                         .rma_iov_limit = 1};
    *info->rx_attr = (struct fi_rx_attr){.caps = capabilities & ~(SEND_ONLY | REACH),
                                         .msg_order = ORDER,
                                         .size = NOMINAL_DEPTH,
                                         .iov_limit = 1};
    *info->ep_attr = (struct fi_ep_attr){.type = FI_EP_RDM,
                                         .protocol_version = 1,
                                         .max_msg_size = INT64_MAX,
                                         .max_order_raw_size = WEIR_ATOMIC_SIZE,
                                         .max_order_war_size = WEIR_ATOMIC_SIZE,
                                         .max_order_waw_size = WEIR_ATOMIC_SIZE,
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
    /* Weir's addresses are exchanged, never looked up. A local port means nothing, and does no
     * harm. */
    bool needs_lookup = node || (service && !(flags & FI_SOURCE));
    if (version < FI_VERSION(1, 5) || needs_lookup || (flags & FROM_UTILITY_PROVIDER) ||
        (hints && !fits(hints)))
        return -FI_ENODATA;
    struct fi_info *info = fi_allocinfo();
    if (!info)
        return errors_out_of_memory("the provider's description");
    describe(info, granted(hints));
    if (info->caps & ACCESSES)
        info->domain_attr->mr_mode = region_mode(hints);
    if (!info->domain_attr->name || !info->fabric_attr->name) {
        fi_freeinfo(info);
        return errors_out_of_memory("the provider's description");
    }
    if (hints)
        echo(info, hints);
    *result = info;
    return 0;
}
