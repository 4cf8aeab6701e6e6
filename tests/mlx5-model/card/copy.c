/* The copy engine, which mlx5dv_wr_memcpy() drives: from one local key to another, with no packet.
 */
#include "card.h"

uint8_t copy_execute(struct queue_pair *pair, const struct request *request)
{
    enum { REPORT_BYTES = 64 };
    static uint8_t bytes[1 << COPY_SHIFT];
    const struct segment *report = &request->copy_report, *from = &request->copy_source;
    const struct segment *to = request->segments.at;
    if (!pair->copies)
        return explain(pair, MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, "copying is not enabled");
    if (from->length != to->length || to->length > sizeof bytes)
        return explain(pair, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, "a copy of %u bytes to %u",
                       from->length, to->length);
    const struct object *domain = pair->domain;
    if (!memory_reach(domain, report->key, report->address, NULL, REPORT_BYTES,
                      IBV_ACCESS_LOCAL_WRITE) ||
        !memory_reach(domain, to->key, to->address, NULL, to->length, IBV_ACCESS_LOCAL_WRITE) ||
        !memory_reach(domain, from->key, from->address, bytes, from->length, 0))
        return explain(pair, MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, "a key does not allow the copy");
    bytes[0] ^= pair->settings.quirk == QUIRK_bad_copy;
    if (!memory_reach(domain, to->key, to->address, bytes, to->length, IBV_ACCESS_LOCAL_WRITE))
        return explain(pair, MLX5_CQE_SYNDROME_LOCAL_PROT_ERR, "the copy's target is gone");
    return 0;
}
