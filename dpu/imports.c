/* The aliases of clients' regions. Each client names only its own, by their ordinary keys. */
#include <stdlib.h>
#include <string.h>

#include "dpu/direct_parts.h"

/* A host caches 4,096 registrations, and may have as many in use beside them. */
enum { MOST_IMPORTS = 8192 };

static struct import *import_of(struct job *job)
{
    return CONTAINER_OF(job, struct import, job);
}

static int destroy(struct job *job)
{
    importer_destroy(import_of(job)->alias);
    return WEIR_OK;
}

static void forget(struct job *job, int status, const char *reason)
{
    struct import *import = import_of(job);
    (void)status, (void)reason;
    import->client->service->counts.aliases -= import->alias != NULL;
    direct_refund(import->client, sizeof *import);
    free(import);
}

void import_release(struct import *import)
{
    ASSERT(import->holds);
    if (--import->holds)
        return;
    if (import->alias)
        background_ask(&import->client->service->direct->background, &import->job, destroy, forget);
    else
        forget(&import->job, WEIR_OK, "");
}

void import_fail(struct import *import, const char *reason)
{
    struct client *client = import->client;
    if (import->is_bad)
        return;
    import->is_bad = true;
    client->service->counts.alias_failures++;
    if (import->is_revoked || client->direct.alias_failures == MOST_DIRECT_FAILURES)
        return;
    const bool is_final = ++client->direct.alias_failures == MOST_DIRECT_FAILURES;
    if (is_final)
        log_line(WEIR_LOG_WARNING, "no alias keys for a client on host %s: %s", client->host,
                 reason);
    const union wire_header header = {.type = ALIAS_FAILED, .flags = is_final ? ALIAS_FINAL : 0};
    client_send(client, &header, reason, strnlen(reason, REASON_SIZE), 0);
}

static int make(struct job *job)
{
    struct import *import = import_of(job);
    return importer_import(import->client->service->direct->importer, &import->grant,
                           &import->alias);
}

static void on_made(struct job *job, int status, const char *reason)
{
    struct import *import = import_of(job);
    import->is_importing = false;
    if (status)
        import_fail(import, reason);
    else
        import->client->service->counts.aliases++;
    direct_wake(import->client, &import->waiters);
    import_release(import);
}

static struct import *find(const struct client *client, uint32_t key)
{
    return index_find(&client->service->direct->imports, (uintptr_t)client, key);
}

static void revoke(struct import *import)
{
    index_remove(&import->client->service->direct->imports, (uintptr_t)import->client, import->key);
    LIST_REMOVE(import, sibling);
    import->is_revoked = true;
    import_release(import);
}

/* An export that finds no room is dropped, and its region's payloads are relayed. */
void import_add(struct client *client, uint32_t key, uint64_t generation,
                const struct alias_grant *grant)
{
    struct direct *direct = client->service->direct;
    struct import *import = find(client, key);
    if (import)
        revoke(import);
    if (client->direct.alias_failures == MOST_DIRECT_FAILURES ||
        client->direct.objects >= MOST_IMPORTS || !direct_charge(client, sizeof *import))
        return;
    import = malloc(sizeof *import);
    if (!import || !index_add(&direct->imports, (uintptr_t)client, key, import)) {
        free(import);
        direct_refund(client, sizeof *import);
        return;
    }
    *import = (struct import){.client = client,
                              .grant = *grant,
                              .generation = generation,
                              .key = key,
                              .holds = 2,
                              .is_importing = true};
    STAILQ_INIT(&import->waiters);
    LIST_INSERT_HEAD(&client->direct.imports, import, sibling);
    background_ask(&direct->background, &import->job, make, on_made);
}

void import_revoke(struct client *client, uint32_t key, uint64_t generation)
{
    struct import *import = find(client, key);
    if (import && import->generation == generation)
        revoke(import);
}

void imports_revoke_all(struct client *client)
{
    for (struct import *import = LIST_FIRST(&client->direct.imports), *next; import;
         import = next) {
        next = LIST_NEXT(import, sibling);
        revoke(import);
    }
}

struct import *import_hold(const struct client_bytes *bytes, uint64_t length)
{
    struct import *import =
        LIST_EMPTY(&bytes->client->direct.imports) ? NULL : find(bytes->client, bytes->key);
    if (!import || import->is_bad)
        return NULL;
    const uint64_t offset = bytes->address - import->grant.address;
    if (offset > import->grant.length || length > import->grant.length - offset)
        return NULL;
    import->holds++;
    return import;
}
