/* Registration, keys, and the card's access to other processes' memory. */
#include "card.h"

#include <inttypes.h>
#include <sys/uio.h>

enum { WRITING = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };

static uint64_t pages_spanned(uint64_t start, uint64_t length)
{
    return howmany(start % PAGE_BYTES + length, PAGE_BYTES);
}

/* As in the kernel, a page counts once for each time that it is pinned. */
int memory_pin(struct command *command, struct object *object, uint64_t start, uint64_t length)
{
    struct context *context = command->context;
    uint64_t limit = context->settings.lock_limit ?: command->call->lock_limit;
    uint64_t bytes = pages_spanned(start, length) * PAGE_BYTES;
    if (!limit)
        return EPERM;
    if (context->process->counts.levels[LEVEL_pinned_bytes].now + bytes > limit)
        return ENOMEM;
    object->pinned += bytes;
    count_level(context->process, LEVEL_pinned_bytes, (int64_t)bytes);
    return 0;
}

static int check_registration(struct command *command)
{
    const struct ib_uverbs_reg_mr *input = command->input;
    const struct settings *settings = &command->context->settings;
    struct process *process = command->context->process;
    unsigned access = input->access_flags & ~IBV_ACCESS_OPTIONAL_RANGE;
    if (access & IBV_ACCESS_ON_DEMAND)
        return EOPNOTSUPP;
    if (access >= 2 * IBV_ACCESS_HUGETLB ||
        (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
         !(access & IBV_ACCESS_LOCAL_WRITE)))
        return EINVAL;
    if (!input->length || input->length > settings->max_region || input->length > INT64_MAX / 2 ||
        (input->start ^ input->hca_va) % PAGE_BYTES)
        return EINVAL;
    uint64_t ordinal = ++process->registrations_begun;
    if (settings->fail_registration && ordinal >= settings->fail_registration &&
        ordinal - settings->fail_registration < settings->fail_registration_count) {
        count(process, COUNT_injected_faults, 1);
        return ENOMEM;
    }
    return command->call->pages_missing ? EFAULT : 0;
}

static int add_region(struct command *command, struct object *domain)
{
    const struct ib_uverbs_reg_mr *input = command->input;
    struct context *context = command->context;
    struct numbers *keys = &context->host->regions;
    struct region *region = object_new(context, KIND_MR, sizeof *region);
    int error = memory_pin(command, &region->object, input->start, input->length);
    uint32_t number = error ? 0 : number_take(keys, region, context->settings.max_regions);
    if (!number) {
        object_destroy(&region->object);
        return error ? error : ENOMEM;
    }
    object_use(&region->object, domain);
    region->domain = domain;
    region->start = input->start;
    region->length = input->length;
    region->device_address = input->hca_va;
    region->access = input->access_flags;
    region->key = number << 8 | (uint8_t)(number + keys->laps);

    uint64_t pages = region->object.pinned / PAGE_BYTES;
    double cost =
        context->settings.register_us + context->settings.register_page_us * (double)pages;
    command->reply->cost_ns = (uint32_t)MIN(cost * 1000, UINT32_MAX);
    count(context->process, COUNT_registered_pages, pages);
    count_level(context->process, LEVEL_regions, 1);
    count_level(context->process, LEVEL_registered_bytes, (int64_t)region->object.pinned);
    RESPOND(command, ib_uverbs_reg_mr_resp, region->object.handle, region->key, region->key);
    return 0;
}

int register_region(struct command *command)
{
    const struct ib_uverbs_reg_mr *input = command->input;
    struct object *domain = object_find(command->context, KIND_PD, input->pd_handle);
    int error = domain ? check_registration(command) : EINVAL;
    if (!error)
        error = add_region(command, domain);
    count(command->context->process, error ? COUNT_failed_registrations : COUNT_registrations, 1);
    return error;
}

void region_release(struct region *region)
{
    struct context *context = region->object.context;
    if (!region->key)
        return;
    keys_settle();
    number_release(&context->host->regions, region->key >> 8);
    count_level(context->process, LEVEL_regions, -1);
    count_level(context->process, LEVEL_registered_bytes, -(int64_t)region->object.pinned);
}

static bool check_access(struct context *context, ssize_t moved, uint64_t address, size_t length)
{
    if (moved == (ssize_t)length)
        return true;
    if (moved < 0 && errno == ESRCH)
        context->gone = true;
    else if (moved < 0 && errno != EFAULT)
        fprintf(stderr, "mlx5-model: no cross-memory attach to process %d: %m\n", context->pid);
    else
        violation(process_of(context->pid),
                  "%zu bytes at %#" PRIx64 " were unmapped or protected while the card used them",
                  length, address);
    return false;
}

bool memory_read(struct context *context, uint64_t address, void *bytes, size_t length)
{
    struct iovec here = {bytes, length}, there = {(void *)(uintptr_t)address, length};
    ssize_t moved = process_vm_readv(context->pid, &here, 1, &there, 1, 0);
    atomic_thread_fence(memory_order_acquire); /* a record before the entries that it covers */
    return check_access(context, moved, address, length);
}

static bool write_parts(struct context *context, uint64_t address, const struct iovec *parts,
                        size_t part_count, size_t length)
{
    struct iovec there = {(void *)(uintptr_t)address, length};
    atomic_thread_fence(memory_order_release); /* pairs with the poller's barrier after its flag */
    ssize_t moved = process_vm_writev(context->pid, parts, part_count, &there, 1, 0);
    return check_access(context, moved, address, length);
}

/* The last word, which holds a completion's owner bit, becomes visible after the others. */
bool memory_write(struct context *context, uint64_t address, const void *bytes, size_t length)
{
    size_t tail = MIN(length, sizeof(uint64_t)), head = length - tail;
    struct iovec parts[] = {{(void *)bytes, head}, {(char *)bytes + head, tail}};
#ifdef __x86_64__
    return write_parts(context, address, parts, 2, length); /* separate copies keep their order */
#else
    return write_parts(context, address, parts, 1, head) &&
           write_parts(context, address + head, parts + 1, 1, tail);
#endif
}

/* The kernel may copy byte by byte, so a record that is being written could read as a mix of two
 * values. Two copies are made in one call, and must agree. */
bool memory_read_record(struct context *context, uint64_t address, uint32_t *value)
{
    __be32 copies[2];
    struct iovec here = {copies, sizeof copies},
                 record = {(void *)(uintptr_t)address, sizeof *copies};
    do {
        ssize_t moved =
            process_vm_readv(context->pid, &here, 1, (struct iovec[]){record, record}, 2, 0);
        if (!check_access(context, moved, address, sizeof copies))
            return false;
    } while (copies[0] != copies[1]);
    atomic_thread_fence(memory_order_acquire); /* pairs with the barrier before the record */
    *value = be32toh(copies[0]);
    return true;
}

/* To the hardware, a count of zero means 2 GiB. */
void segments_add(struct segments *segments, const struct mlx5_wqe_data_seg *entry)
{
    uint32_t length = be32toh(entry->byte_count) & ~MLX5_INLINE_SEG ?: 1U << 31;
    segments->at[segments->count++] = (struct segment){
        .address = be64toh(entry->addr), .length = length, .key = be32toh(entry->lkey)};
    segments->length += length;
}

bool memory_reach(const struct object *domain, uint32_t key, uint64_t address, uint8_t *bytes,
                  uint64_t length, unsigned access)
{
    const struct region *region = number_find(&domain->context->host->regions, key >> 8);
    if (!region || region->key != key || region->domain != domain ||
        (region->access & access) != access)
        return false;
    uint64_t offset = address - region->device_address;
    if (offset > region->length || length > region->length - offset)
        return false;
    if (!key_is_plain(region))
        return key_reach(region, offset, bytes, length, access);
    if (!bytes)
        return true;
    return access & WRITING
               ? key_write(domain->context, region->start + offset, bytes, length, access)
               : memory_read(domain->context, region->start + offset, bytes, length);
}

bool segments_allow(const struct segments *segments, const struct object *domain, uint64_t length,
                    unsigned access)
{
    for (const struct segment *segment = segments->at; length; segment++) {
        uint64_t part = MIN(length, segment->length);
        if (!segment->inlined &&
            !memory_reach(domain, segment->key, segment->address, NULL, part, access))
            return false;
        length -= part;
    }
    return true;
}

static bool move_part(const struct segment *segment, const struct object *domain, uint64_t offset,
                      uint8_t *bytes, uint64_t length, unsigned access)
{
    if (segment->inlined) {
        memcpy(bytes, segment->inlined + offset, length);
        return true;
    }
    return memory_reach(domain, segment->key, segment->address + offset, bytes, length, access);
}

bool segments_move(const struct segments *segments, const struct object *domain, uint64_t offset,
                   uint8_t *bytes, uint64_t length, unsigned access)
{
    for (const struct segment *segment = segments->at; length; segment++) {
        if (offset >= segment->length) {
            offset -= segment->length;
            continue;
        }
        uint64_t part = MIN(length, segment->length - offset);
        if (!move_part(segment, domain, offset, bytes, part, access))
            return false;
        bytes += part;
        length -= part;
        offset = 0;
    }
    return true;
}
