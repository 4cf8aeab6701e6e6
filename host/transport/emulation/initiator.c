/* Sends this side's operations as requests, and completes them as their answers come. */
#include <endian.h>

#include "host/transport/emulation/roles.h"

static enum frame_kind request_kind(const struct transport_operation *operation)
{
    return operation->kind == TRANSPORT_READ && !operation->length ? FRAME_WRITE : operation->kind;
}

static bool is_valid(const struct transport_operation *operation)
{
    return is_atomic(operation->kind) ||
           (operation->kind <= TRANSPORT_FILL && operation->length <= FRAME_MAX_AMOUNT);
}

static bool has_payload(const struct transport_operation *operation)
{
    return operation->kind == TRANSPORT_WRITE || operation->kind == TRANSPORT_FILL;
}

bool initiator_is_ready(const struct emulation *emulation)
{
    const struct emulation_initiator *initiator = &emulation->initiator;
    const struct transport_operation *operation = initiator->unsent;
    if (!operation)
        return false;
    const bool goes_alone = operation->flags & TRANSPORT_FENCE || !is_valid(operation);
    return initiator->unanswered < (goes_alone ? 1 : EMULATION_WINDOW);
}

void initiator_sent(struct emulation *emulation, size_t length)
{
    struct emulation_initiator *initiator = &emulation->initiator;
    const struct transport_operation *operation = initiator->unsent;
    initiator->sent += length;
    if (has_payload(operation) &&
        initiator->sent < prefix_length(operation->kind) + operation->length)
        return;
    initiator->sent = 0;
    initiator->unsent = operation->next;
    initiator->unanswered++;
}

bool initiator_step(struct emulation *emulation)
{
    if (!initiator_is_ready(emulation))
        return false;
    const struct transport_operation *operation = emulation->initiator.unsent;
    if (!is_valid(operation)) {
        emulation->status = WEIR_EACCESS;
        return true;
    }
    const uint64_t sent = emulation->initiator.sent;
    const bool fills = operation->kind == TRANSPORT_FILL;
    uint64_t operands[3], amount = operation->length;
    const void *data = NULL;
    size_t length = 0;
    if (is_atomic(operation->kind)) {
        operands[0] = htole64(operation->operand);
        operands[1] = htole64(operation->compare);
        data = operands;
        length = 2 * sizeof *operands;
        amount = sizeof(uint64_t);
    } else if (fills && !sent) {
        for (size_t i = 0; i < COUNT_OF(operands); i++)
            operands[i] = htole64(operation->header.word[i]);
        data = operands;
        length = sizeof operands;
    } else if (has_payload(operation) && amount) {
        const uint64_t offset = sent - prefix_length(operation->kind);
        data = (const char *)operation->local + offset;
        length = smaller(amount - offset, emulation->hooks->piece);
    }
    const struct transport_header frame = {{
        frame_word(sent ? FRAME_WRITE_DATA : request_kind(operation),
                   operation->flags & TRANSPORT_IMMEDIATE, amount),
        operation->remote,
        operation->key | (uint64_t)(fills ? operation->slot : operation->immediate) << 32,
    }};
    const int status = send_frame(emulation, INITIATOR, &frame, data, length);
    if (status == WEIR_OK)
        initiator_sent(emulation, length);
    return status >= 0;
}

static void complete(struct emulation_initiator *initiator)
{
    struct transport_operation *operation = initiator->first;
    initiator->first = operation->next;
    initiator->unanswered--;
    initiator->received = 0;
    operation->done(operation, WEIR_OK);
}

bool initiator_may_finish(const struct emulation *emulation)
{
    const struct emulation_initiator *initiator = &emulation->initiator;
    return !emulation->status && initiator->unanswered && initiator->first->kind == TRANSPORT_FILL;
}

int initiator_finish_fills(struct emulation *emulation)
{
    int count = 0;
    for (; initiator_may_finish(emulation); count++)
        complete(&emulation->initiator);
    return count;
}

static bool acknowledge(struct emulation *emulation, uint64_t count)
{
    struct emulation_initiator *initiator = &emulation->initiator;
    if (count > initiator->unanswered)
        return false;
    for (; count && initiator->unanswered && request_kind(initiator->first) == FRAME_WRITE;
         count--) {
        complete(initiator);
        initiator_finish_fills(emulation);
    }
    return !count;
}

bool initiator_begin(struct emulation *emulation, const struct transport_header *frame,
                     size_t length)
{
    struct emulation_initiator *initiator = &emulation->initiator;
    initiator_finish_fills(emulation);
    struct transport_operation *operation = initiator->first;
    switch (frame_kind(frame)) {
    case FRAME_ACK:
        return !length && acknowledge(emulation, frame_amount(frame));
    case FRAME_READ_DATA:
        return initiator->unanswered && operation->kind == TRANSPORT_READ && length &&
               length <= operation->length - initiator->received;
    case FRAME_RESULT:
        if (length || !initiator->unanswered || !is_atomic(operation->kind))
            return false;
        operation->result = frame->word[1];
        complete(initiator);
        return true;
    case FRAME_REFUSED:
        emulation->status = WEIR_EACCESS;
        return true;
    default:
        return false;
    }
}

void *initiator_place(struct emulation *emulation)
{
    return (char *)emulation->initiator.first->local + emulation->initiator.received;
}

void initiator_placed(struct emulation *emulation, size_t length)
{
    struct emulation_initiator *initiator = &emulation->initiator;
    if (length && (initiator->received += length) == initiator->first->length)
        complete(initiator);
}
