/* What can be said of one outcome by itself. A message's `data` is its send's number, from one. */
#include "tests/simulation/world.h"

static bool may_report(const struct rank *peer, int status)
{
    return peer->fate == LOSES_ENGINE ||
           (peer->fate != LIVES && status == (peer->fate == KILLED ? WEIR_EPEER : WEIR_ECLOSED));
}

/* An end fails only what depends on the rank that has ended, and says how that was. */
void check_failure(const struct call *call, int status, const char *reason)
{
    const struct rank *peer = call->message ? call->message->rank : call->peer;
    bool explained = call->rank->fate != LIVES || (peer && may_report(peer, status));
    FOR_EACH_RANK (other)
        explained |= !peer && !(call->flags & WEIR_UNTAGGED) && other->fate >= KILLED &&
                     may_report(other, status);
    if (!explained || !reason || !*reason)
        world_fail("call %d failed with %d: %s", number_of(call), status, reason);
    if (call->message && is_owed(call->message))
        world_fail("send %d completed, and its message was lost: %s", number_of(call->message),
                   reason);
    coverage.failed_by_death += status == WEIR_EPEER;
}

void note_found(struct call *call, const struct weir_completion *found)
{
    DEMAND(found->data - 1 < world.call_count);
    struct call *send = &world.calls[found->data - 1];
    if (send->kind != WEIR_SEND || !accepts(call, send) || (call->message && call->message != send))
        world_fail("call %d got send %d, which it does not accept", number_of(call),
                   number_of(send));
    DEMAND(found->tag == send->tag && found->message_length == send->length &&
           found->peer == call->rank->peers[send->rank - world.ranks]);
    if (send->taker && send->taker != call)
        world_fail("calls %d and %d both got send %d", number_of(send->taker), number_of(call),
                   number_of(send));
    call->message = send;
    if (call->kind == WEIR_RECEIVE || call->flags & WEIR_CLAIM)
        send->taker = call;
    if (!send->seen)
        send->seen = world_stamp();
}

static void end_receive(struct call *call, const struct weir_completion *completion)
{
    if (completion->data)
        note_found(call, completion);
    if (call->status == WEIR_ECANCELLED) {
        DEMAND(call->cancelled && !call->message);
        /* A sender that closes abandons its sends, and one may have begun to write. */
        if (call->peer && call->peer->fate == CLOSES)
            buffer_take_back(call, 0, call->length);
        coverage.cancelled++;
    } else if (call->status && call->status != WEIR_ETRUNCATED) {
        check_failure(call, call->status, completion->reason);
        buffer_take_back(call, 0, call->length);
    } else {
        DEMAND(call->message && completion->length == smaller(call->length, call->message->length));
        DEMAND(!call->status == (call->message->length <= call->length));
        buffer_take_back(call, completion->length, completion->length);
        coverage.truncated += call->status != WEIR_OK;
        coverage.cancel_too_late += call->cancelled != 0;
        coverage.outlived_sender += call->message->rank->gone;
    }
}

void note_completion(struct rank *rank, const struct weir_completion *completion)
{
    struct call *call = completion->context;
    if (rank->fate == KILLED)
        return;
    DEMAND(call >= world.calls && call < world.calls + world.call_count);
    if (call->ended)
        world_fail("call %d completed twice", number_of(call));
    DEMAND(call->rank == rank && completion->operation == call->kind && !call->continues);
    DEMAND(completion->status || !(call->flags & WEIR_QUIET));
    call->ended = world_stamp();
    call->status = completion->status;
    if (call->kind == WEIR_RECEIVE) {
        end_receive(call, completion);
        return;
    }
    if (call->status)
        check_failure(call, call->status, completion->reason);
    else
        DEMAND(completion->length == call->length);
    buffer_take_back(call, call->length, call->length);
}
