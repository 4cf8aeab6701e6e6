#include "counter.h"

#include "completion.h"
#include "wait.h"

#include <stdlib.h>

static struct counter *counter_of(struct fid_cntr *handle)
{
    return CONTAINER_OF(handle, struct counter, handle);
}

/* Reading makes progress, since a program may wait on a counter alone. */
static uint64_t read_value(struct counter *counter, const uint64_t *value)
{
    domain_lock(counter->domain);
    completion_gather_for(counter->domain, &counter->handle.fid);
    uint64_t result = *value;
    domain_unlock(counter->domain);
    return result;
}

static int change(struct counter *counter, uint64_t *value, bool keep, uint64_t amount)
{
    domain_lock(counter->domain);
    *value = (keep ? *value : 0) + amount;
    domain_unlock(counter->domain);
    return 0;
}

static uint64_t read_successes(struct fid_cntr *handle)
{
    return read_value(counter_of(handle), &counter_of(handle)->successes);
}

static uint64_t read_failures(struct fid_cntr *handle)
{
    return read_value(counter_of(handle), &counter_of(handle)->failures);
}

static int add_successes(struct fid_cntr *handle, uint64_t amount)
{
    return change(counter_of(handle), &counter_of(handle)->successes, true, amount);
}

static int set_successes(struct fid_cntr *handle, uint64_t value)
{
    return change(counter_of(handle), &counter_of(handle)->successes, false, value);
}

static int add_failures(struct fid_cntr *handle, uint64_t amount)
{
    return change(counter_of(handle), &counter_of(handle)->failures, true, amount);
}

static int set_failures(struct fid_cntr *handle, uint64_t value)
{
    return change(counter_of(handle), &counter_of(handle)->failures, false, value);
}

static int await(struct fid_cntr *handle, uint64_t threshold, int timeout)
{
    struct counter *counter = counter_of(handle);
    struct wait wait = wait_begin(timeout);
    domain_lock(counter->domain);
    uint64_t failures = counter->failures;
    int result = 0;
    while (result == 0 && counter->successes < threshold) {
        result = completion_gather_for(counter->domain, &handle->fid);
        if (result < 0 || counter->successes >= threshold)
            break;
        if (counter->failures != failures) {
            result = -FI_EAVAIL;
            break;
        }
        domain_unlock(counter->domain);
        result = wait_pause(&wait) ? 0 : -FI_ETIMEDOUT;
        domain_lock(counter->domain);
    }
    domain_unlock(counter->domain);
    return result;
}

static int close_counter(struct fid *handle)
{
    struct counter *counter = CONTAINER_OF(handle, struct counter, handle.fid);
    if (!domain_release(counter->domain, handle))
        return -FI_EBUSY;
    free(counter);
    return 0;
}

static struct fi_ops base_operations = CLOSE_ONLY(close_counter);

static struct fi_ops_cntr operations = {
    .size = sizeof operations,
    .read = read_successes,
    .readerr = read_failures,
    .add = add_successes,
    .set = set_successes,
    .wait = await,
    .adderr = add_failures,
    .seterr = set_failures,
};

int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attributes,
                 struct fid_cntr **result, void *context)
{
    if (attributes->events != FI_CNTR_EVENTS_COMP || !wait_object_is_served(attributes->wait_obj))
        return -FI_ENOSYS;
    if (attributes->flags)
        return -FI_EBADFLAGS;
    struct counter *counter = malloc(sizeof *counter);
    if (!counter)
        return errors_out_of_memory("a counter");
    *counter = (struct counter){
        .handle = {.fid = {FI_CLASS_CNTR, context, &base_operations}, .ops = &operations},
        .domain = CONTAINER_OF(domain, struct domain, handle)};
    counter->domain->children++;
    *result = &counter->handle;
    return 0;
}
