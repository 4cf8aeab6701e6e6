/* The functions of a card, and access by the keys that its firmware has made. */
#include "devx.h"

enum { WRITING = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE, DEEPEST = 4 };

/* A write by an alias travels to another function's memory, and nothing orders it with the
 * completion. So the end of the last one stays on its way until an alias is used again, a queue
 * pair fails or a key dies. */
static struct {
    struct context *context;
    uint64_t address;
    size_t length;
    uint8_t bytes[64];
} late;

/* Each card numbers its own functions, so equal numbers on two cards mean different things. */
bool function_join(struct host *host, const struct settings *settings)
{
    static uint16_t functions[MAX_HOST + 1];
    if (!host->card) {
        host->card = settings_card(settings);
        host->function = functions[host->card]++;
    }
    return host->card == settings_card(settings);
}

struct host *function_find(const struct host *from, uint32_t function)
{
    struct host *host;
    for (uint64_t number = 1; (host = port_host(number)); number++)
        if (host->card == from->card && host->function == function)
            break;
    return host;
}

struct made_key *key_new(struct context *context, struct object *domain, enum key_form form,
                         uint8_t tag)
{
    static uint64_t serial;
    struct made_key *key = object_new(context, KIND_KEY, sizeof *key);
    uint32_t number = number_take(&context->host->regions, key, context->settings.max_regions);
    if (!number) {
        object_destroy(&key->region.object);
        return NULL;
    }
    object_use(&key->region.object, domain);
    key->region.domain = domain;
    key->region.key = number << 8 | tag;
    key->form = form;
    key->serial = ++serial;
    if (form == KEY_ALIAS) { /* its target has the bounds and the rights */
        key->region.length = UINT64_MAX;
        key->region.access = UINT32_MAX;
    }
    count_level(context->process, form == KEY_ALIAS ? LEVEL_alias_keys : LEVEL_made_keys, 1);
    return key;
}

struct made_key *key_find(const struct host *host, uint32_t number)
{
    struct made_key *key = number_find(&host->regions, number);
    return key && key->region.object.kind == KIND_KEY ? key : NULL;
}

static struct made_key *target_of(const struct made_key *alias)
{
    struct made_key *target = key_find(alias->target_host, alias->target_number);
    return target && target->serial == alias->target_serial ? target : NULL;
}

void keys_settle(void)
{
    if (late.length)
        memory_write(late.context, late.address, late.bytes, late.length);
    late.length = 0;
}

void key_release(struct region *region)
{
    struct made_key *key = (struct made_key *)region;
    struct context *context = region->object.context;
    if (!region->key)
        return;
    keys_settle();
    if (key->form == KEY_ALIAS && target_of(key))
        target_of(key)->aliases--;
    number_release(&context->host->regions, region->key >> 8);
    count_level(context->process, key->form == KEY_ALIAS ? LEVEL_alias_keys : LEVEL_made_keys, -1);
}

static unsigned depth, crossings;

bool key_write(struct context *context, uint64_t address, const uint8_t *bytes, uint64_t length,
               unsigned access)
{
    bool lags = access == IBV_ACCESS_REMOTE_WRITE && context->settings.quirk == QUIRK_stale_data;
    if (!crossings && !lags)
        return memory_write(context, address, bytes, length);
    keys_settle();
    size_t held = MIN(length, sizeof late.bytes);
    late.context = context;
    late.address = address + length - held;
    late.length = held;
    memcpy(late.bytes, bytes + length - held, held);
    return held == length || memory_write(context, address, bytes, length - held);
}

static bool reach_entries(const struct made_key *key, uint64_t offset, uint8_t *bytes,
                          uint64_t length, unsigned access)
{
    uint64_t size = UINT64_C(1) << key->entry_shift;
    for (uint64_t done = 0, part; done < length; done += part) {
        const struct segment *entry = &key->entries[(offset + done) / size];
        uint64_t within = (offset + done) % size;
        part = MIN(length - done, size - within);
        if (!memory_reach(key->region.domain, entry->key, entry->address + within,
                          bytes ? bytes + done : NULL, part,
                          access & WRITING ? IBV_ACCESS_LOCAL_WRITE : 0))
            return false;
    }
    return true;
}

static bool reach_target(const struct made_key *alias, uint64_t address, uint8_t *bytes,
                         uint64_t length, unsigned access)
{
    struct context *context = alias->region.object.context;
    const struct settings *settings = &context->settings;
    const struct made_key *target = target_of(alias);
    if (!target && settings->quirk == QUIRK_stale_alias)
        return true;
    if (!target || !settings->alias_sound || !settings->alias_use ||
        target->region.object.context->gone)
        return false;
    if (bytes && (access & WRITING || settings->quirk != QUIRK_read_passes))
        keys_settle();
    if (bytes)
        count(context->process, COUNT_alias_bytes, length);
    crossings++;
    bool reached =
        memory_reach(target->region.domain, target->region.key, address, bytes, length, access);
    crossings--;
    return reached;
}

bool key_is_plain(const struct region *region)
{
    return region->object.kind == KIND_MR || ((const struct made_key *)region)->form == KEY_DIRECT;
}

bool key_reach(const struct region *region, uint64_t offset, uint8_t *bytes, uint64_t length,
               unsigned access)
{
    const struct made_key *key = (const struct made_key *)region;
    if (depth == DEEPEST)
        return false;
    depth++;
    bool reached = key->form == KEY_ALIAS ? reach_target(key, offset, bytes, length, access)
                                          : reach_entries(key, offset, bytes, length, access);
    depth--;
    return reached;
}
