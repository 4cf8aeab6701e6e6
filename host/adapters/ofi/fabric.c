#include "errors.h"
#include "provider.h"

#include <stdlib.h>

static int close_fabric(struct fid *handle)
{
    struct fabric *fabric = CONTAINER_OF(handle, struct fabric, handle.fid);
    if (fabric->children > 0)
        return -FI_EBUSY;
    free(fabric);
    return 0;
}

static struct fi_ops base_operations = CLOSE_ONLY(close_fabric);

static struct fi_ops_fabric operations = {
    .size = sizeof operations,
    .domain = domain_open,
    .passive_ep = UNSUPPORTED,
    .eq_open = event_queue_open,
    .wait_open = UNSUPPORTED,
    .trywait = UNSUPPORTED,
};

int fabric_open(struct fi_fabric_attr *attributes, struct fid_fabric **result, void *context)
{
    struct fabric *fabric = calloc(1, sizeof *fabric);
    if (!fabric)
        return errors_out_of_memory("a fabric");
    fabric->handle = (struct fid_fabric){.fid = {FI_CLASS_FABRIC, context, &base_operations},
                                         .ops = &operations,
                                         .api_version = attributes->api_version};
    plugin_log_start();
    *result = &fabric->handle;
    return 0;
}
