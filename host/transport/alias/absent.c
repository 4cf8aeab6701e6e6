/* Alias keys in a build without rdma-core. Nothing can be opened, so nothing else is ever called.
 */
#include "host/base/error.h"
#include "host/transport/alias/alias.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters, readability-non-const-parameter) */

struct exporter *exporter_of(struct transport *transport)
{
    return NULL;
}

uint64_t exporter_card(const struct exporter *exporter)
{
    return 0;
}

int exporter_share(struct exporter *exporter, const struct transport_region *region, bool writable,
                   unsigned reader, struct export_name *name, struct alias_grant *grant)
{
    return WEIR_ENOTFOUND;
}

bool exporter_next_ended(struct exporter *exporter, struct export_name *name)
{
    return false;
}

void exporter_revoke(struct exporter *exporter, unsigned reader)
{
}

void exporter_tidy(struct exporter *exporter)
{
}

uint32_t exporter_answer_lane(struct exporter *exporter, struct connection *connection,
                              struct lane_offer offer)
{
    return 0;
}

void exporter_close_lane(struct exporter *exporter, uint64_t identity)
{
}

int importer_open(struct transport *transport, struct importer **result)
{
    return FAIL(WEIR_ENOTFOUND, "this build of Weir has no RDMA support");
}

void importer_close(struct importer *importer)
{
}

uint64_t importer_card(const struct importer *importer)
{
    return 0;
}

size_t importer_copy_limit(const struct importer *importer)
{
    return 0;
}

int importer_import(struct importer *importer, const struct alias_grant *grant,
                    struct alias_key **result)
{
    return WEIR_ENOTFOUND;
}

void importer_destroy(struct alias_key *key)
{
}

struct lane *lane_new(struct importer *importer, struct connection *connection)
{
    return NULL;
}

int lane_open(struct lane *lane, struct lane_offer *offer)
{
    return WEIR_ENOTFOUND;
}

int lane_join(struct lane *lane, uint32_t answer)
{
    return WEIR_ENOTFOUND;
}

void lane_halt(struct lane *lane)
{
}

void lane_close(struct lane *lane)
{
}

bool lane_read(struct lane *lane, void *owner, struct alias_place to, uint64_t from, uint32_t key,
               size_t *length)
{
    return false;
}

bool lane_copy(struct lane *loop, void *owner, struct alias_place to, struct alias_place from,
               size_t length)
{
    return false;
}

bool lane_read_back(struct lane *loop, void *owner, struct alias_place place)
{
    return false;
}

bool importer_poll(struct importer *importer, struct lane_completion *completion)
{
    return false;
}
/* NOLINTEND(misc-unused-parameters, readability-non-const-parameter) */
