#include "host/collective/algorithms/circulant.h"

/* Partial results arrive where their reduction goes, unless the other operand is there. */
static struct span landing(struct draft *draft, struct span to, struct span own)
{
    return span_same(to, own) ? draft_scratch(draft, own.length) : to;
}

/*
 * A member holds partial results for the `held` members from itself on. It hands the upper half to
 * the member at which that half starts, and adds what it gets to the lower half.
 */
static void halve(struct draft *draft, const struct party *party, uint32_t held, struct span result,
                  struct vector from, const struct span *work)
{
    const uint32_t kept = (held + 1) / 2, count = held - kept;
    const uint64_t me = party->index, mark = draft->scratch_used;
    for (struct walk out = walk_members(party, me + kept, count, from.apart); walk_next(&out);)
        draft_send(draft, party_rank(party, me + kept), walk_span(&out, from.blocks));
    /* The second pass sets aside the same scratch as the first, and so finds what arrived. */
    for (int reducing = 0; reducing < 2; reducing++) {
        for (struct walk in = walk_members(party, me, count, from.apart); walk_next(&in);) {
            const struct span own = walk_span(&in, from.blocks);
            const struct span to = kept == 1 ? result : walk_span(&in, work);
            if (reducing)
                draft_reduce(draft, to, own, landing(draft, to, own));
            else
                draft_receive(draft, party_rank(party, me + party->size - kept),
                              landing(draft, to, own));
        }
        if (!reducing)
            for (struct walk odd = walk_members(party, me + count, kept - count, from.apart);
                 walk_next(&odd);)
                draft_copy(draft, walk_span(&odd, work), walk_span(&odd, from.blocks));
        draft_release(draft, mark);
    }
}

void circulant_reduce(struct draft *draft, const struct party *party, struct span result,
                      struct vector from, const struct span *work)
{
    ASSERT(party->size > 1);
    for (uint32_t held = party->size; held > 1; held = (held + 1) / 2) {
        halve(draft, party, held, result, from, work);
        from = (struct vector){work, false};
    }
}

void circulant_gather(struct draft *draft, const struct party *party, struct vector vector,
                      bool root_has_all)
{
    const uint64_t me = party->index, size = party->size;
    for (uint64_t held = 1; held < size; held *= 2) {
        const uint32_t count = (uint32_t)smaller(held, size - held);
        const uint64_t to = (me + size - held) % size;
        struct walk out =
            walk_members(party, me, root_has_all && to == party->root ? 0 : count, vector.apart);
        struct walk in = walk_members(party, me + held,
                                      root_has_all && me == party->root ? 0 : count, vector.apart);
        for (bool sends = true, receives = true; sends || receives;) {
            draft_throttle(draft);
            sends = walk_next(&out);
            receives = walk_next(&in);
            if (sends)
                draft_send(draft, party_rank(party, to), walk_span(&out, vector.blocks));
            if (receives)
                draft_receive(draft, party_rank(party, me + held), walk_span(&in, vector.blocks));
        }
        draft_fence(draft);
    }
}
