#include "address_vector.h"

#include "caller.h"
#include "endpoint_state.h"
#include "host/adapters/common/log.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct slot {
    bool used;
    unsigned char address[WEIR_ADDRESS_SIZE];
};

struct address_vector {
    struct fid_av handle;
    struct domain *domain;
    struct slot *slots;
    size_t size;
    size_t lowest_free; /* every slot before it is used */
};

static struct address_vector *vector_of(struct fid_av *handle)
{
    return CONTAINER_OF(handle, struct address_vector, handle);
}

static bool holds(const struct address_vector *vector, fi_addr_t index)
{
    return index < vector->size && vector->slots[index].used;
}

/* Returns the array, grown if need be to hold `index`, or NULL. New elements copy `blank`. */
static void *reach(void *array, size_t *size, size_t index, const void *blank, size_t element)
{
    if (index < *size)
        return array;
    size_t wanted = larger(2 * *size, index + 1);
    char *grown = reallocarray(array, wanted, element);
    if (!grown)
        return NULL;
    for (size_t i = *size; i < wanted; i++)
        memcpy(grown + i * element, blank, element);
    *size = wanted;
    return grown;
}

static int introduce(struct endpoint *endpoint, const void *address, size_t index)
{
    struct peer_map *map = &endpoint->map;
    weir_peer peer, no_peer = NO_PEER;
    static const struct contact stranger = {.index = FI_ADDR_NOTAVAIL};
    int status = weir_peer_add(endpoint->weir, address, &peer);
    if (status < 0)
        return errors_of_call(status);
    weir_peer *peers = reach(map->peers, &map->peers_size, index, &no_peer, sizeof no_peer);
    if (!peers)
        return errors_out_of_memory("an address vector");
    map->peers = peers;
    struct contact *contacts =
        reach(map->contacts, &map->contacts_size, peer, &stranger, sizeof stranger);
    if (!contacts)
        return errors_out_of_memory("an address vector");
    map->contacts = contacts;
    ASSERT(peers[index] == NO_PEER);
    peers[index] = peer;
    contacts[peer].index = index;
    contacts[peer].indices++;
    return 0;
}

static void forget(struct peer_map *map, size_t index)
{
    weir_peer peer = peer_at(map, index);
    if (peer == NO_PEER)
        return;
    map->peers[index] = NO_PEER;
    struct contact *contact = &map->contacts[peer];
    ASSERT(contact->indices > 0);
    if (--contact->indices == 0)
        contact->index = FI_ADDR_NOTAVAIL;
    for (size_t other = 0; contact->index == index; other++) {
        ASSERT(other < map->peers_size);
        if (map->peers[other] == peer)
            contact->index = other;
    }
}

static void vacate(struct address_vector *vector, size_t index)
{
    for (struct endpoint *each = vector->domain->endpoints; each; each = each->next)
        if (each->vector == &vector->handle.fid)
            forget(&each->map, index);
    vector->slots[index].used = false;
    vector->lowest_free = smaller(vector->lowest_free, index);
}

static int insert_one(struct address_vector *vector, const void *address, fi_addr_t *result)
{
    static const struct slot blank;
    while (holds(vector, vector->lowest_free))
        vector->lowest_free++;
    size_t index = vector->lowest_free;
    struct slot *slots = reach(vector->slots, &vector->size, index, &blank, sizeof blank);
    if (!slots)
        return errors_out_of_memory("an address vector");
    vector->slots = slots;
    for (struct endpoint *each = vector->domain->endpoints; each; each = each->next) {
        int error = each->vector == &vector->handle.fid ? introduce(each, address, index) : 0;
        if (error) {
            vacate(vector, index);
            return error;
        }
    }
    slots[index].used = true;
    memcpy(slots[index].address, address, WEIR_ADDRESS_SIZE);
    *result = index;
    return 0;
}

static int insert(struct fid_av *handle, const void *addresses, size_t count, fi_addr_t *indices,
                  uint64_t flags, void *context)
{
    struct address_vector *vector = vector_of(handle);
    if (flags & ~(FI_MORE | FI_SYNC_ERR))
        return -FI_EBADFLAGS;
    if ((count > 0 && !addresses) || ((flags & FI_SYNC_ERR) && !context))
        return -FI_EINVAL;
    /* An MPI library adds its first address in MPI_Init, when its tables are final. */
    if (!caller_patch())
        return -FI_ENOENT;
    int inserted = 0;
    domain_lock(vector->domain);
    for (size_t i = 0; i < count; i++) {
        fi_addr_t index = FI_ADDR_NOTAVAIL;
        int error = insert_one(vector, (const char *)addresses + i * WEIR_ADDRESS_SIZE, &index);
        inserted += !error;
        if (indices)
            indices[i] = index;
        if (flags & FI_SYNC_ERR)
            ((int *)context)[i] = -error;
    }
    domain_unlock(vector->domain);
    return inserted;
}

static int remove_indices(struct fid_av *handle, fi_addr_t *indices, size_t count, uint64_t flags)
{
    struct address_vector *vector = vector_of(handle);
    if (flags)
        return -FI_EBADFLAGS;
    int result = 0;
    domain_lock(vector->domain);
    for (size_t i = 0; i < count; i++) {
        if (holds(vector, indices[i]))
            vacate(vector, indices[i]);
        else
            result = -FI_EINVAL;
    }
    domain_unlock(vector->domain);
    return result;
}

/* This is how MPICH opens a port. Whoever is given the address speaks first, from any host. */
static int expect_strangers(const struct address_vector *vector)
{
    int status = WEIR_OK;
    for (struct endpoint *each = vector->domain->endpoints; each && !status; each = each->next)
        if (each->vector == &vector->handle.fid)
            status = weir_listen(each->weir);
    return status;
}

static int look_up(struct fid_av *handle, fi_addr_t index, void *address, size_t *size)
{
    struct address_vector *vector = vector_of(handle);
    domain_lock(vector->domain);
    bool found = holds(vector, index);
    if (found && *size > 0)
        memcpy(address, vector->slots[index].address, smaller(*size, WEIR_ADDRESS_SIZE));
    if (found && expect_strangers(vector))
        plugin_log(WEIR_LOG_WARNING, "other hosts cannot connect: %s", weir_last_error());
    domain_unlock(vector->domain);
    if (!found)
        return -FI_EINVAL;
    *size = WEIR_ADDRESS_SIZE;
    return 0;
}

static const char *format(struct fid_av *handle, const void *address, char *buffer, size_t *size)
{
    (void)handle;
    char digits[2 * WEIR_ADDRESS_SIZE + 1];
    for (size_t i = 0; i < WEIR_ADDRESS_SIZE; i++)
        snprintf(digits + 2 * i, 3, "%02x", ((const unsigned char *)address)[i]);
    *size = (size_t)snprintf(buffer, *size, PROVIDER_NAME "://%s", digits) + 1;
    return buffer;
}

int vector_bind(struct fid *handle, struct endpoint *endpoint)
{
    struct address_vector *vector = CONTAINER_OF(handle, struct address_vector, handle.fid);
    if (endpoint->vector || vector->domain != endpoint->domain)
        return -FI_EINVAL;
    for (size_t index = 0; index < vector->size; index++) {
        const struct slot *slot = &vector->slots[index];
        int error = slot->used ? introduce(endpoint, slot->address, index) : 0;
        if (error) {
            endpoint->map.peers_size = endpoint->map.contacts_size = 0;
            return error;
        }
    }
    endpoint->vector = handle;
    return 0;
}

static int close_vector(struct fid *handle)
{
    struct address_vector *vector = CONTAINER_OF(handle, struct address_vector, handle.fid);
    if (!domain_release(vector->domain, handle))
        return -FI_EBUSY;
    free(vector->slots);
    free(vector);
    return 0;
}

static struct fi_ops base_operations = CLOSE_ONLY(close_vector);

static struct fi_ops_av operations = {
    .size = sizeof operations,
    .insert = insert,
    .insertsvc = UNSUPPORTED,
    .insertsym = UNSUPPORTED,
    .remove = remove_indices,
    .lookup = look_up,
    .straddr = format,
    .av_set = UNSUPPORTED,
};

int vector_open(struct fid_domain *domain, struct fi_av_attr *attributes, struct fid_av **result,
                void *context)
{
    /* A name asks for a vector shared between processes; MPICH tries one and falls back. */
    if (attributes->name || (attributes->flags & ~FI_SYMMETRIC))
        return -FI_ENOSYS;
    if (attributes->type > FI_AV_TABLE)
        return -FI_EINVAL;
    struct address_vector *vector = malloc(sizeof *vector);
    if (!vector)
        return errors_out_of_memory("an address vector");
    *vector = (struct address_vector){
        .handle = {.fid = {FI_CLASS_AV, context, &base_operations}, .ops = &operations},
        .domain = CONTAINER_OF(domain, struct domain, handle)};
    if (attributes->type == FI_AV_UNSPEC)
        attributes->type = vector->domain->vector_type == FI_AV_MAP ? FI_AV_MAP : FI_AV_TABLE;
    vector->domain->children++;
    *result = &vector->handle;
    return 0;
}
